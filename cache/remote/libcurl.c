#include "cache/remote/transport_private.h"

#include <dlfcn.h>
#include <pthread.h>

Libcurl curl;
static char *load_error;

static void load_library(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    if (!library) {
        load_error = g_strdup(dlerror());
        return;
    }
    curl = (Libcurl){
        .init = dlsym(library, "curl_easy_init"),
        .setopt = dlsym(library, "curl_easy_setopt"),
        .getinfo = dlsym(library, "curl_easy_getinfo"),
        .strerror = dlsym(library, "curl_easy_strerror"),
        .cleanup = dlsym(library, "curl_easy_cleanup"),
        .multi_init = dlsym(library, "curl_multi_init"),
        .multi_add_handle = dlsym(library, "curl_multi_add_handle"),
        .multi_perform = dlsym(library, "curl_multi_perform"),
        .multi_poll = dlsym(library, "curl_multi_poll"),
        .multi_info_read = dlsym(library, "curl_multi_info_read"),
        .multi_remove_handle = dlsym(library, "curl_multi_remove_handle"),
        .multi_cleanup = dlsym(library, "curl_multi_cleanup"),
        .slist_append = dlsym(library, "curl_slist_append"),
        .slist_free_all = dlsym(library, "curl_slist_free_all"),
    };
    typeof(&curl_global_init) global_init = dlsym(library, "curl_global_init");
    const CURLcode code = global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        load_error = g_strdup(curl.strerror(code));
}

bool libcurl_load(GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    return !load_error ||
           fail_with_code(error, ELIBACC, "URLs need libcurl; install the package libcurl4 (%s)",
                          load_error);
}
