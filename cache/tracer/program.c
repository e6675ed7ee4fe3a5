/* Recognizes the programs that would behave differently under the tracer. */
#include "cache/tracer/private.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool contains_text(const char *bytes, size_t size, const char *text, bool is_whole)
{
    const char *found = bytes;
    const size_t length = strlen(text) + is_whole;
    for (; (found = memmem(found, size - (size_t)(found - bytes), text, length)); found++)
        if (found == bytes || !found[-1] || !is_whole)
            return true;
    return false;
}

/* A debugger imports ptrace. So does LeakSanitizer, which is a library or else adds a
 * .preinit_array to the program. */
static bool uses_ptrace(const char *image, size_t size)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    if (header->e_shoff > size || header->e_shoff % alignof(Elf64_Shdr) != 0 ||
        header->e_shnum > (size - header->e_shoff) / sizeof(Elf64_Shdr))
        return false;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type == SHT_PREINIT_ARRAY &&
            contains_text(image, size, "LeakSanitizer", false))
            return true;
        if (section->sh_type != SHT_STRTAB || !(section->sh_flags & SHF_ALLOC) ||
            section->sh_offset > size || section->sh_size > size - section->sh_offset)
            continue;
        const char *names = image + section->sh_offset;
        if (contains_text(names, section->sh_size, "ptrace", true) ||
            contains_text(names, section->sh_size, "libasan.so", false) ||
            contains_text(names, section->sh_size, "liblsan.so", false))
            return true;
    }
    return false;
}

/* Root needs no no_new_privs, and may trace a program that changes its credentials. */
static bool gains_privileges(const char *path, const struct stat *status)
{
    return geteuid() != 0 && (((status->st_mode & S_ISUID) && status->st_uid != geteuid()) ||
                              ((status->st_mode & S_ISGID) && status->st_gid != getegid()) ||
                              getxattr(path, "security.capability", nullptr, 0) > 0);
}

ProgramClass classify_program(const char *path)
{
    struct stat status;
    /* The kernel denies this if the program is unreadable, as some setuid programs are. */
    if (stat(path, &status) != 0 || gains_privileges(path, &status))
        return PROGRAM_PRIVILEGED;
    const size_t size = (size_t)status.st_size;
    const int fd = size >= sizeof(Elf64_Ehdr) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return PROGRAM_TRACEABLE;
    char *image = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (image == MAP_FAILED)
        return PROGRAM_TRACEABLE;
    const ProgramClass class = image[EI_CLASS] != ELFCLASS64 ? PROGRAM_FOREIGN
                               : uses_ptrace(image, size)    ? PROGRAM_USES_PTRACE
                                                             : PROGRAM_TRACEABLE;
    munmap(image, size);
    return class;
}
