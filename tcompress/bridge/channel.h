/* Starting a helper process, and talking to it. process.py is the other end.
 *
 * The calling program gains no thread, no signal handler and, on Linux, no child.
 * compiler.py defines HELPER_COMMAND. The including file defines _GNU_SOURCE.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;
static char *const helper_command[] = {HELPER_COMMAND, NULL};
static int channel = -1;
static pid_t channel_owner; /* a forked child inherits the socket, but must not talk on it */
static pid_t helper_child;  /* the helper, if it is this process's child */

struct launch {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t helper;
};

static int spawn(void *argument) {
    struct launch *launch = argument;
    return posix_spawn(&launch->helper, helper_command[0], &launch->actions, &launch->attributes, helper_command,
                       environ);
}

/* Return 0 or an errno. Every signal must be blocked. */
static int spawn_unseen(struct launch *launch) {
#ifdef __linux__
    /* A program that waits for all its children would wait for the helper for ever. So the helper's parent is a
     * go-between, which ends at once. Having no exit signal, it sends no SIGCHLD, and `wait` does not see it. */
    static _Alignas(16) char stack[1 << 16];
    int status = 0;
    pid_t go_between = clone(spawn, stack + sizeof stack, CLONE_VM | CLONE_VFORK, launch);
    if (go_between > 0 && waitpid(go_between, &status, __WALL) > 0) return WEXITSTATUS(status);
#endif
    int error = spawn(launch);
    if (!error) helper_child = launch->helper;
    return error;
}

static int spawn_helper(int its_end) {
    struct launch launch;
    posix_spawn_file_actions_init(&launch.actions);
    posix_spawn_file_actions_adddup2(&launch.actions, its_end, STDIN_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD)) /* it is closed, or one of the program's files has taken its number */
        posix_spawn_file_actions_addopen(&launch.actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&launch.actions, STDERR_FILENO, STDOUT_FILENO);
    /* Terminals and batch systems signal every process of a job, and the program may answer with a last
     * dump. So the helper takes no signal, from its first instant; it ends when the socket closes. */
    sigset_t every_signal, before;
    sigfillset(&every_signal);
    posix_spawnattr_init(&launch.attributes);
    posix_spawnattr_setsigmask(&launch.attributes, &every_signal);
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSIGMASK);
    pthread_sigmask(SIG_SETMASK, &every_signal, &before);
    int error = spawn_unseen(&launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    posix_spawnattr_destroy(&launch.attributes);
    posix_spawn_file_actions_destroy(&launch.actions);
    return error;
}

static void stop_helper(void) {
    if (channel >= 0) close(channel);
    if (helper_child && channel_owner == getpid()) waitpid(helper_child, NULL, 0);
    channel = -1, helper_child = 0;
}

/* Make sure that this process has a helper, and return 0 or an errno. One thread may call this at a time. */
static int start_helper(void) {
    if (channel >= 0 && channel_owner == getpid()) return 0;
    stop_helper();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return errno;
    for (int i = 0; i < 2; i++) { /* neither end may stand in for a standard stream that the program has closed */
        int moved = fcntl(ends[i], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(ends[i]);
        ends[i] = moved;
    }
    int error = ends[0] < 0 || ends[1] < 0 ? EMFILE : spawn_helper(ends[1]);
    close(ends[1]);
    channel = ends[0], channel_owner = getpid();
    if (error) stop_helper();
    return error;
}

static bool transfer(char *at, size_t size, bool sending) {
    while (size) {
        ssize_t done = sending ? send(channel, at, size, MSG_NOSIGNAL) : recv(channel, at, size, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        at += done, size -= done;
    }
    return true;
}

static bool send_all(const void *data, size_t size) { return transfer((char *)data, size, true); }
static bool receive_all(void *data, size_t size) { return transfer(data, size, false); }
