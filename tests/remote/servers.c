#include "tests/remote/servers.h"

#include <arpa/inet.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const schemes[] = {"ftp",   "ftps", "ftps", "sftp", "http",
                                      "https", "http", "ftp",  "ftp",  "http"};
static char server_directory[64]; /* filled by scripts/lib/servers.sh; empty if it is unusable */
static ShellProcess processes[SERVICE_COUNT];

static struct sockaddr_in make_loopback_address(int port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

/* The index SERVICE_COUNT is Garage's RPC port. */
int get_service_port(TestService service)
{
    static int ports[SERVICE_COUNT + 1];
    if (!ports[service]) {
        struct sockaddr_in address = make_loopback_address(0);
        socklen_t size = sizeof address;
        const int fd = socket(AF_INET, SOCK_STREAM, 0);
        ck_assert_int_ge(fd, 0);
        ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, size), 0);
        ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
        ports[service] = ntohs(address.sin_port);
        close(fd);
    }
    return ports[service];
}

static const char *format_url(TestService service, const char *user)
{
    return format_string("%s://%s127.0.0.1:%d%s", schemes[service], user, get_service_port(service),
                         service == SFTP ? sandbox_get_path("project/srv") : "");
}

const char *get_service_url(TestService service)
{
    return format_url(service, "");
}

const char *get_user_url(TestService service)
{
    return format_url(service, "ftp@");
}

static const char *get_service_file(TestService service, const char *extension)
{
    return sandbox_get_path(format_string("server%d.%s", service, extension));
}

const char *get_log_path(TestService service)
{
    return get_service_file(service, "log");
}

int count_log_lines(TestService service, const char *pattern)
{
    const char *count =
        run_shell(format_string("grep -acE -- \"%s\" %s", pattern, get_log_path(service))).out;
    ck_assert_str_ne(count, "");
    return (int)g_ascii_strtoll(count, nullptr, 10);
}

void clear_log(TestService service)
{
    write_file(get_log_path(service), "");
}

static const char *ensure_certificate(void)
{
    run_checked(
        "cd; [ -e cert.pem ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        "-nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem");
    g_setenv("CURL_CA_BUNDLE", sandbox_get_path("cert.pem"), true);
    return sandbox_get_path("cert.pem");
}

static const char *configure_vsftpd(TestService service, const char *settings)
{
    const char *tls = "";
    if (service != FTP)
        tls = format_string("ssl_enable=YES\nallow_anon_ssl=YES\nforce_anon_logins_ssl=YES\n"
                            "force_anon_data_ssl=YES\nrequire_ssl_reuse=NO\nimplicit_ssl=%s\n"
                            "rsa_cert_file=%s\nrsa_private_key_file=%s\n",
                            service == FTPS_IMPLICIT ? "YES" : "NO", ensure_certificate(),
                            sandbox_get_path("key.pem"));
    write_file(get_service_file(service, "conf"),
               format_string("listen=YES\nlisten_address=127.0.0.1\nlisten_port=%d\n"
                             "run_as_launching_user=YES\nseccomp_sandbox=NO\nanonymous_enable=YES\n"
                             "anon_root=%s\ndelay_failed_login=0\nxferlog_enable=YES\n"
                             "log_ftp_protocol=YES\nvsftpd_log_file=%s\n%s%s\n",
                             get_service_port(service), sandbox_get_path("project/srv"),
                             get_log_path(service), tls, settings));
    return format_string("vsftpd %s", get_service_file(service, "conf"));
}

/* Creates the current user and `ftp` with PASSWORD. Returns a command prefix that uses them. */
static const char *create_accounts(void)
{
    run_checked("cd; echo \"users:x:$(id -g):\" > group\n"
                "printf \"%s:x:$(id -u):$(id -g)::$HOME:/bin/sh\\n\" $(id -un) ftp > passwd\n"
                "printf '%s:%s:::::::\\n' $(id -un) x ftp $(openssl passwd -6 " PASSWORD
                ") > shadow");
    return "env LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$HOME/passwd "
           "NSS_WRAPPER_SHADOW=$HOME/shadow NSS_WRAPPER_GROUP=$HOME/group";
}

static const char *configure_sshd(const char *settings)
{
    run_checked(format_string(
        "cd; [ -e host_key ] && exit; mkdir .ssh\n"
        "for key in host_key .ssh/id_ed25519; do ssh-keygen -qt ed25519 -N '' -f $key; done\n"
        "cp .ssh/id_ed25519.pub authorized_keys\n"
        "echo \"[127.0.0.1]:%d $(cat host_key.pub)\" > .ssh/known_hosts",
        get_service_port(SFTP)));
    write_file(get_service_file(SFTP, "conf"),
               format_string(
                   "ListenAddress 127.0.0.1:%d\nHostKey %s\nAuthorizedKeysFile %s\nPidFile none\n"
                   "StrictModes no\nKbdInteractiveAuthentication no\n"
                   "Subsystem sftp internal-sftp\n%s\n",
                   get_service_port(SFTP), sandbox_get_path("host_key"),
                   sandbox_get_path("authorized_keys"), settings));
    return format_string("%s /usr/sbin/sshd -D -f %s -E %s", create_accounts(),
                         get_service_file(SFTP, "conf"), get_log_path(SFTP));
}

static const char *configure_nginx(TestService service, const char *settings)
{
    const char *tls = "";
    if (service == HTTPS)
        tls = format_string(" ssl; ssl_certificate %s; ssl_certificate_key key.pem",
                            ensure_certificate());
    write_file(
        get_service_file(service, "conf"),
        format_string("daemon off; master_process off; pid %s; events {}\n"
                      "http { client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;\n"
                      "uwsgi_temp_path t; scgi_temp_path t; keepalive_requests 100000;\n"
                      "limit_req_zone $server_port zone=clients:1m rate=4r/s;\n"
                      "log_format short '$connection $host $remote_user $request $status';\n"
                      "server { listen 127.0.0.1:%d%s; access_log %s short;\n"
                      "root project/srv; autoindex on; %s } }\n",
                      get_service_file(service, "pid"), get_service_port(service), tls,
                      get_log_path(service), settings));
    return format_string("nginx -p $SANDBOX -e stderr -c %s", get_service_file(service, "conf"));
}

static const char *configure_tinyproxy(const char *settings)
{
    write_file(get_service_file(PROXY, "conf"),
               format_string("Listen 127.0.0.1\nPort %d\nLogLevel Connect\nLogFile \"%s\"\n%s\n",
                             get_service_port(PROXY), get_log_path(PROXY), settings));
    return format_string("tinyproxy -d -c %s", get_service_file(PROXY, "conf"));
}

const char *get_service_program(TestService service)
{
    static const char *const programs[] = {"vsftpd",
                                           "vsftpd",
                                           "vsftpd",
                                           "sshd",
                                           "nginx",
                                           "nginx",
                                           "tinyproxy",
                                           "pure-ftpd/usr/sbin/pure-ftpd",
                                           "proftpd-core/usr/sbin/proftpd",
                                           "garage/bin/garage"};
    return service < PURE_FTPD ? programs[service]
                               : format_string("%s/%s", server_directory, programs[service]);
}

/* Returns a command prefix for a server that must be root, call chroot and change its user. */
static const char *emulate_root(void)
{
    if (run_shell("unshare --map-root-user true").status != 0)
        skip_test_unless_ci("user namespaces are not allowed");
    run_checked("printf 'root:x:0:\\nftp:x:1000:\\n' > ~/group\n"
                "printf \"%s::$PWD/srv:/bin/sh\\n\" root:x:0:0 ftp:x:1000:1000 > ~/passwd");
    return "unshare --map-root-user env LD_PRELOAD='libuid_wrapper.so libnss_wrapper.so' "
           "UID_WRAPPER=1 UID_WRAPPER_ROOT=1 NSS_WRAPPER_PASSWD=$HOME/passwd "
           "NSS_WRAPPER_GROUP=$HOME/group";
}

static const char *configure_proftpd(const char *settings)
{
    write_file(
        get_service_file(PROFTPD, "conf"),
        format_string("DefaultAddress 127.0.0.1\nSocketBindTight on\nUseIPv6 off\nPort %d\n"
                      "PidFile %s\nScoreboardFile %s\nDelayTable none\nControlsEngine off\n"
                      "WtmpLog off\nTransferLog none\nUseReverseDNS off\nUser ftp\nGroup ftp\n"
                      "AuthOrder mod_auth_unix.c\n%s\n<Anonymous %s>\nUser ftp\nGroup ftp\n"
                      "UserAlias anonymous ftp\nRequireValidShell off\nUseFtpUsers off\n"
                      "</Anonymous>\n",
                      get_service_port(PROFTPD), get_service_file(PROFTPD, "pid"),
                      get_service_file(PROFTPD, "scoreboard"), settings,
                      sandbox_get_path("project/srv")));
    return format_string("%s %s -n -c %s", emulate_root(), get_service_program(PROFTPD),
                         get_service_file(PROFTPD, "conf"));
}

/* Garage exports traces and discovers peers only if its [admin] or discovery sections say so. */
static const char *configure_garage(void)
{
    const int rpc_port = get_service_port(SERVICE_COUNT);
    write_file(sandbox_get_path("garage.toml"),
               format_string("metadata_dir = '%s'\ndata_dir = '%s'\nreplication_factor = 1\n"
                             "lmdb_map_size = '256M'\nrpc_secret = '%064d'\n"
                             "rpc_bind_addr = '127.0.0.1:%d'\nrpc_public_addr = '127.0.0.1:%d'\n"
                             "[s3_api]\ns3_region = '" S3_REGION "'\n"
                             "api_bind_addr = '127.0.0.1:%d'\n",
                             get_service_file(S3, "metadata"), get_service_file(S3, "data"), 1,
                             rpc_port, rpc_port, get_service_port(S3)));
    return format_string("%s -c $SANDBOX/garage.toml server 2>> %s", get_service_program(S3),
                         get_log_path(S3));
}

static const char *configure_service(TestService service, const char *settings)
{
    switch (service) {
    case SFTP:
        return configure_sshd(settings);
    case HTTP:
    case HTTPS:
        return configure_nginx(service, settings);
    case PROXY:
        return configure_tinyproxy(settings);
    case PURE_FTPD:
        return format_string("%s %s -S 127.0.0.1,%d -e -H -f none -g %s %s", emulate_root(),
                             get_service_program(service), get_service_port(service),
                             get_service_file(service, "pid"), settings);
    case PROFTPD:
        return configure_proftpd(settings);
    case S3:
        return configure_garage();
    default:
        return configure_vsftpd(service, settings);
    }
}

/* Isolates the tests from the user's proxies, SSH agent and AWS account. */
__attribute__((constructor)) static void clear_environment(void)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (strcasestr(*name, "_proxy") || g_str_has_prefix(*name, "AWS_") ||
            g_str_has_prefix(*name, "GARAGE_") || g_str_has_prefix(*name, "RUST_"))
            g_unsetenv(*name);
    g_unsetenv("SSH_AUTH_SOCK");
}

/* Runs before privileges are dropped. */
__attribute__((constructor)) static void find_server_directory(void)
{
    struct stat status;
    g_snprintf(server_directory, sizeof server_directory, "/var/tmp/derivefs-test-servers-%u",
               geteuid());
    if (lstat(server_directory, &status) != 0 || status.st_uid != geteuid())
        server_directory[0] = '\0';
}

void start_service(TestService service, const char *settings)
{
    const char *program = get_service_program(service);
    if (run_shell(format_string("mkdir -p srv; command -v %s", program)).status != 0)
        skip_test_unless_ci(format_string("%s is not installed; scripts/test installs it%s",
                                          program,
                                          service == S3 ? " if micromamba is on PATH" : ""));
    clear_log(service);
    processes[service] =
        start_process(format_string("exec setsid %s", configure_service(service, settings)));
    /* A probe connection would appear in the server's log. */
    const char *is_listening_command =
        format_string("grep -q ' 0100007F:%04X [0:]* 0A' /proc/net/tcp", get_service_port(service));
    while (run_shell(is_listening_command).status != 0)
        if (!is_process_running(processes[service]))
            ck_abort_msg("%s did not start: %s", program, wait_for_process(processes[service]).err);
}

static void set_password(TestService service, const char *password)
{
    write_file(get_service_file(service, "passwords"),
               format_string("%s%s\n", service == FTP ? "" : "ftp:{PLAIN}", password));
}

void start_private_service(TestService service, const char *settings)
{
    set_password(service, PASSWORD);
    const char *file = get_service_file(service, "passwords");
    start_service(
        service,
        service == FTP
            ? format_string("secure_email_list_enable=YES\nemail_password_file=%s\n%s", file,
                            settings)
            : format_string("auth_basic private; auth_basic_user_file %s; %s", file, settings));
}

void change_password(TestService service)
{
    set_password(service, "another");
}

void write_netrc(const char *password)
{
    write_file(sandbox_get_path(".netrc"),
               format_string("machine 127.0.0.1 login ftp password %s\n", password));
}

/* Session processes may have left the process group, so this walks the process tree. */
static void signal_process_tree(TestService service, const char *name)
{
    run_checked(format_string(
        "tree() { echo $1; for child in $(cat /proc/$1/task/*/children); do tree $child; "
        "done; }; kill -%s $(tree %d) || true",
        name, processes[service].pid));
}

void stop_service(TestService service)
{
    signal_process_tree(service, "KILL");
    wait_for_process(processes[service]);
}

void suspend_service(TestService service)
{
    signal_process_tree(service, "STOP");
}

void publish_file(const char *path, const char *content, const char *time)
{
    const char *file = format_string("srv/%s", path);
    write_file(file, content);
    g_autofree char *quoted = g_shell_quote(file);
    run_checked(format_string("touch -d '%s' %s", time, quoted));
}

void start_redirecting_service(void)
{
    start_private_service(
        HTTP, format_string("listen 127.0.0.2:%d; location /moved { auth_basic off; }"
                            "location /old { rewrite ^/old(.*) http://127.0.0.2:%d/moved$1; }",
                            get_service_port(HTTP), get_service_port(HTTP)));
    publish_file("moved/a.dat", "one", "2020-01-01");
}
