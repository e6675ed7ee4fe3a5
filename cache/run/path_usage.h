/* Predicts from a command's text whether staging would change its result. */
#pragma once

#include "cache/run/run.h"

/* These stand for a parent whose path staging replaces with one in the store, and for any other. */
#define STAGED_PATH "/derivefs-staged"
#define UNSTAGED_PATH "/derivefs-source"

typedef enum {
    PATH_USAGE_UNKNOWN,  /* the text shows no dependence on the paths */
    PATH_USAGE_PRINTED,  /* a program writes a staged path to its output */
    PATH_USAGE_AMBIGUOUS /* a word that spells a staged path may be meant as plain text */
} PathUsage;

/* `parents` has the paths above, and needs only two paths for each entry. */
PathUsage predict_path_usage(const Rule *rule, const PathArgument *parents, size_t parent_count);
