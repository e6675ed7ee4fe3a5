/* Serves PROBLEMS_DIRECTORY. */
#include "cache/base/file_io.h"
#include "cache/vfs/private.h"
#include "rules/model/problem_tree.h"
#include "rules/pattern/path.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static constexpr uint32_t ENTRY_MODE = S_IRUSR | S_IRGRP | S_IROTH;

const char *problems_get_subpath(const Runtime *runtime, const char *mount_path)
{
    return runtime_get_rules(runtime)->has_problems_file
               ? path_strip_directory(mount_path, PROBLEMS_DIRECTORY)
               : nullptr;
}

static ProblemTree get_problem_tree(const Runtime *runtime)
{
    ProblemTree tree = {.rules = runtime_get_rules(runtime),
                        .root = runtime_get_options(runtime)->root};
    const Period range = candidate_index_get_year_range(runtime_get_candidates(runtime));
    if (range.start < range.end) {
        tree.first_year = epoch_minutes_to_date(range.start).field[FIELD_YEAR];
        tree.last_year = epoch_minutes_to_date(range.end - 1).field[FIELD_YEAR];
    }
    return tree;
}

static char *read_entry(const Runtime *runtime, const char *subpath, Blob *blob)
{
    const ProblemTree tree = get_problem_tree(runtime);
    char *text = problem_tree_read(&tree, subpath);
    if (text)
        *blob = (Blob){digest_bytes(text, strlen(text)), strlen(text), .mode = ENTRY_MODE};
    return text;
}

bool problems_get_content(const Runtime *runtime, const char *subpath, Content *content)
{
    g_autofree const char *text = read_entry(runtime, subpath, &content->blob);
    content->changed = runtime_get_start_time(runtime);
    return text != nullptr;
}

LookupResult problems_lookup(const Runtime *runtime, const char *subpath)
{
    Content content;
    if (!*subpath)
        return (LookupResult){.kind = LOOKUP_FIXED_DIRECTORY};
    if (problems_get_content(runtime, subpath, &content))
        return (LookupResult){LOOKUP_READY, content.blob.digest, .mode = ENTRY_MODE};
    return (LookupResult){.kind = problems_list(runtime, subpath, nullptr, nullptr)
                                      ? LOOKUP_DIRECTORY
                                      : LOOKUP_ABSENT};
}

typedef struct {
    EntryVisitor *visit;
    void *data;
} ProblemListing;

static void visit_problem(const char *name, bool is_directory, void *data)
{
    const ProblemListing *listing = data;
    listing->visit(name, is_directory ? S_IFDIR : 0, listing->data);
}

bool problems_list(const Runtime *runtime, const char *subpath, EntryVisitor *visit, void *data)
{
    const ProblemTree tree = get_problem_tree(runtime);
    return problem_tree_list(&tree, subpath, visit ? visit_problem : nullptr,
                             &(ProblemListing){visit, data});
}

int problems_open(const Runtime *runtime, const char *subpath, Digest digest)
{
    Blob blob;
    g_autofree const char *text = read_entry(runtime, subpath, &blob);
    if (!text || !digest_equal(blob.digest, digest))
        return -ESTALE;
    const int fd = memfd_create("problem", MFD_CLOEXEC);
    if (fd >= 0 && write_all(fd, text, blob.size))
        return fd;
    const int error = errno;
    close_scoped_fd(&fd);
    return -error;
}
