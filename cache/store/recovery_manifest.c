/* names.txt, a text file that maps blobs to paths. It is read only if the index is lost. */
#include "cache/base/file_io.h"
#include "cache/store/artifact.h"
#include "cache/store/private.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define CONSUMED_LABEL "consumed"

void manifest_format_line(GString *buffer, const char *path, Digest digest, bool is_consumed)
{
    char digest_text[DIGEST_TEXT_SIZE];
    digest_format(digest, digest_text);
    g_string_append(buffer, digest_text);
    g_string_append(buffer, is_consumed ? "\t" CONSUMED_LABEL "\t" : "\tbuilt\t");
    for (const char *character = path; *character; character++) {
        if (*character == '\n' || *character == '\\')
            g_string_append_c(buffer, '\\');
        g_string_append_c(buffer, *character == '\n' ? 'n' : *character);
    }
    g_string_append_c(buffer, '\n');
}

void manifest_flush_buffer(Index *index)
{
    GString *buffer = index->manifest_buffer;
    if (buffer->len == 0)
        return;
    scoped_fd const int fd =
        openat(index->store_fd, MANIFEST_FILE, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    const ssize_t written_size = fd < 0 ? 0 : write(fd, buffer->str, buffer->len);
    g_string_erase(buffer, 0, MAX(written_size, 0));
}

/* A hard link uses no space, and makes the result visible in salvage/ under its own path. */
static void salvage_blob(Index *index, const Blob *blob, const char *name)
{
    char digest_text[DIGEST_TEXT_SIZE];
    digest_format(blob->digest, digest_text);
    g_autofree char *path =
        g_build_filename(index->store_path, INCOMING_DIRECTORY, digest_text, nullptr);
    if (blob_link(index->blobs, blob->digest, path) || blob_copy(index->blobs, blob, path, nullptr))
        g_free(salvage_move_path(index->store_path, path, name, nullptr));
}

static void salvage_if_consumed(Index *index, const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, "\t", 3);
    Artifact artifact = {.mode = 0444, .kind = ARTIFACT_MANIFEST};
    if (g_strv_length(fields) != 3 || strcmp(fields[1], CONSUMED_LABEL) != 0 ||
        !digest_parse(fields[0], &artifact.digest))
        return;
    g_autofree char *name = g_strcompress(fields[2]);
    /* The line does not record the kind, so the content decides. */
    g_autoptr(GArray) entries = artifact_list_entries(index->blobs, &artifact, nullptr);
    if (!entries)
        entries = manifest_entries_new(artifact);
    FOR_EACH_ENTRY (entry, entries) {
        g_autofree char *path = manifest_entry_get_path(entry, name);
        if (entry->role != ENTRY_DIRECTORY)
            salvage_blob(index, &entry->blob, path);
    }
}

bool manifest_salvage_results(Index *index, GError **error)
{
    manifest_flush_buffer(index);
    g_autofree char *path = g_build_filename(index->store_path, MANIFEST_FILE, nullptr);
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || fail_with_errno(error, "cannot read %s", path);
    char *line = nullptr;
    size_t capacity = 0;
    for (ssize_t length = 0; (length = getline(&line, &capacity, file)) > 0;) {
        line[length - 1] = '\0';
        salvage_if_consumed(index, line);
    }
    free(line);
    (void)fclose(file);
    g_autofree char *new_path = salvage_move_path(index->store_path, path, MANIFEST_FILE, error);
    if (new_path)
        g_message("the index was lost, but no blob is deleted: %s says what each one is", new_path);
    return new_path;
}
