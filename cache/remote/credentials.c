#include "cache/remote/transport_private.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

char *get_ssh_path(const char *name)
{
    return g_build_filename(g_get_home_dir(), ".ssh", name, nullptr);
}

static void add_credentials(GPtrArray *candidates, const char *user, const char *key_path,
                            const char *password)
{
    const Credentials credentials = {g_strdup(user), g_strdup(key_path), g_strdup(password)};
    g_ptr_array_add(candidates, g_memdup2(&credentials, sizeof credentials));
}

static void free_credentials(void *data)
{
    Credentials *credentials = data;
    g_free(credentials->user);
    g_free(credentials->key_path);
    g_free(credentials->password);
    g_free(credentials);
}

GPtrArray *list_credentials(const UrlOrigin *origin)
{
    GPtrArray *candidates = g_ptr_array_new_with_free_func(free_credentials);
    if (origin->scheme == SCHEME_SFTP) {
        static const char *const key_names[] = {"id_ed25519", "id_ecdsa", "id_rsa"};
        const char *user = origin->user ? origin->user : g_get_user_name();
        for (size_t i = 0; i < G_N_ELEMENTS(key_names); i++) {
            g_autofree char *key_path = get_ssh_path(key_names[i]);
            if (access(key_path, R_OK) == 0)
                add_credentials(candidates, user, key_path, nullptr);
        }
        /* When built with libssh, libcurl uses the SSH agent only if no key is set. */
        if (candidates->len == 0 || g_getenv("SSH_AUTH_SOCK"))
            add_credentials(candidates, user, nullptr, nullptr);
    }
    if (origin->scheme != SCHEME_SFTP || !origin->user)
        add_credentials(candidates, origin->user, nullptr, nullptr);
    return candidates;
}

static bool read_password(const UrlOrigin *origin, char password[LINE_MAX])
{
    scoped_fd const int tty_fd = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY);
    struct termios saved_mode;
    if (tty_fd < 0 || tcgetpgrp(tty_fd) != getpgrp() || tcgetattr(tty_fd, &saved_mode) != 0)
        return false;
    /* Ctrl-C ends the line instead of the process, so that echo is always restored. */
    struct termios no_echo_mode = saved_mode;
    no_echo_mode.c_lflag = (saved_mode.c_lflag | ICANON) & ~(ECHO | ISIG);
    no_echo_mode.c_cc[VEOL] = saved_mode.c_cc[VINTR];
    if (tcsetattr(tty_fd, TCSAFLUSH, &no_echo_mode) != 0)
        return false;
    dprintf(tty_fd, "Password for %s@%s: ", origin->user, origin->host);
    const ssize_t length = read(tty_fd, password, LINE_MAX);
    tcsetattr(tty_fd, TCSAFLUSH, &saved_mode);
    dprintf(tty_fd, "\n");
    if (length <= 0 || password[length - 1] != '\n')
        return false;
    password[length - 1] = '\0';
    return true;
}

bool prompt_for_credentials(GPtrArray *candidates, const UrlOrigin *origin)
{
    char password[LINE_MAX];
    if (!origin->user || !read_password(origin, password))
        return false;
    const Credentials *first = candidates->pdata[0];
    add_credentials(candidates, origin->user, first->key_path, password);
    return true;
}
