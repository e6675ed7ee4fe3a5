/* Decides when NAME.gz, or another compressed file, stands for the source NAME. */
#include "cache/source/private.h"

static bool is_object(const SourceTree *tree, const char *path)
{
    Binding binding;
    return ruleset_find(tree->options.rules, path, 0, &binding, nullptr) != nullptr;
}

bool tree_may_be_compressed(const SourceTree *tree, const char *path, const char *compressed_path)
{
    return ruleset_is_compressed(tree->options.rules, path) ||
           (!is_object(tree, path) && !is_object(tree, compressed_path));
}

Compression strip_compression_suffix(char *path)
{
    const Compression format = compression_from_path(path);
    const size_t length = strlen(path) - strlen(compression_get_suffix(format));
    if (length == 0 || path[length - 1] == '/')
        return COMPRESSION_NONE;
    path[length] = '\0';
    return format;
}

/* Returns whether `path` was a source before `compressed_path` replaced it. */
static bool was_compressed_later(SourceTree *tree, const char *path, const char *compressed_path)
{
    Index *index = store_get_index(tree->options.store);
    const SourceFile *file = tree_get_file(tree, path, false);
    struct statx status;
    if (index_has_source(index, compressed_path) && stat_nofollow(path, &status) == 0)
        return false;
    return (file && file->was_listed) || index_has_source(index, path);
}

bool tree_find_uncompressed_name(SourceTree *tree, const Pattern *pattern, const char *disk_path,
                                 char path[PATH_MAX])
{
    Binding binding;
    g_strlcpy(path, disk_path, PATH_MAX);
    if (strip_compression_suffix(path) == COMPRESSION_NONE ||
        !pattern_match(pattern, path, &binding) || !tree_may_be_compressed(tree, path, disk_path))
        return false;
    /* A wildcard that matches both names may be meant for compressed files. */
    return ruleset_is_compressed(tree->options.rules, path) ||
           !pattern_match(pattern, disk_path, &binding) ||
           was_compressed_later(tree, path, disk_path);
}

void tree_get_digest_key(const SourceTree *tree, const SourceFile *file, char key[PATH_MAX])
{
    file_get_path(file, key);
    /* The plain path would tell was_compressed_later that the file was once uncompressed. */
    if (file->compression && !ruleset_is_compressed(tree->options.rules, key))
        g_strlcat(key, "/", PATH_MAX);
}
