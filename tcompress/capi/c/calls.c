/* Carrying out a call: its handles, and its conversation with the helper. helper.py is the other end. */
#define _GNU_SOURCE
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "calls.h"
#include "channel.h"
#include "copying.h"
#include "relay.h"

enum { MOST_UNANSWERED = 64 }; /* appends; the answers to many more would fill the socket */

/* A file or a stream. The caller holds only its number, so a handle that was closed is an error and not a crash. */
struct object {
    struct object *next, *file; /* a file is its own */
    int64_t handle;
    bool is_lost;        /* with the helper that held it */
    struct relay relay;  /* of a file that ranks share */
    struct shared slot;  /* where a stream's steps are copied to */
    struct call call;    /* the append that the slot was laid out for */
    bool need_not_wait;  /* such an append cannot fail for its values */
    int64_t last_append; /* the slot is free once so many appends have been answered */
};

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static struct object *objects;
static int64_t objects_made, appends_sent, appends_answered;
static bool an_append_has_failed; /* then all of them wait for their answers, so that the helper can say why */
static _Thread_local char cause[2048];
static _Thread_local volatile bool is_inside;

const char *tcz_error(void) { return cause; }

static int64_t fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return -1;
}

static bool is(const char *name, const char *other) { return strcmp(name, other) == 0; }

static struct object *find(int64_t handle) {
    struct object *object = objects;
    while (object && object->handle != handle) object = object->next;
    return object;
}

/* Free an object, and the streams of a file, which come before it in the list. */
static void release(struct object *object) {
    for (struct object **link = &objects, *each; (each = *link);) {
        if (each != object && each->file != object) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        unmap_shared(&each->slot);
        tcz_team *team = &each->relay.team;
        if (team->size) team->operate(team->comm, TCZ_MPI_FREE, NULL, 0, 0);
        bool is_last = each == object;
        free(each);
        if (is_last) return;
    }
}

static void lose_helper(void) {
    stop_helper();
    for (struct object *object = objects; object; object = object->next) object->is_lost = true;
    appends_answered = appends_sent;
}

/* A child that kept the socket open would keep the helper, and so the locks on its parent's files. */
static void forget_in_child(void) {
    stop_helper();
    objects = NULL, appends_answered = appends_sent;
    turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_in_child); }

/* Wait while the helper closes what is still open. This runs after the program's own exit handlers. */
__attribute__((destructor)) static void finish(void) {
    if (channel < 0 || channel_owner != getpid()) return;
    shutdown(channel, SHUT_WR);
    for (char byte; receive_all(&byte, 1);) continue;
}

/* Return a message's payload, from malloc and with a NUL after it, or NULL. */
static char *receive_message(struct message *message, int *descriptor) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *descriptor)];
    struct iovec head = {message, sizeof *message};
    struct msghdr header = {.msg_iov = &head, .msg_iovlen = 1, .msg_control = control};
    header.msg_controllen = sizeof control;
    ssize_t done;
    while ((done = recvmsg(channel, &header, 0)) < 0 && errno == EINTR) continue;
    *descriptor = -1;
    if (done <= 0) return NULL;
    if (CMSG_FIRSTHDR(&header)) memcpy(descriptor, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof *descriptor);
    char *payload = NULL;
    if (receive_all((char *)message + done, sizeof *message - done) &&
        (payload = calloc(message->payload_size + 1, 1)) && receive_all(payload, message->payload_size))
        return payload;
    free(payload);
    if (*descriptor >= 0) close(*descriptor);
    return NULL;
}

static bool await_appends(int64_t count) {
    for (; appends_answered < count; appends_answered++) {
        struct message message;
        int descriptor;
        char *payload = receive_message(&message, &descriptor);
        if (!payload) return false;
        an_append_has_failed |= message.numbers[0] < 0;
        free(payload);
    }
    return true;
}

static bool send_request(struct request *request, const char *texts[TEXTS]) {
    for (int i = 0; i < TEXTS; i++) request->text_sizes[i] = texts[i] ? strlen(texts[i]) : 0;
    bool is_sent = send_all(request, sizeof *request);
    for (int i = 0; i < TEXTS; i++) is_sent = is_sent && send_all(texts[i], request->text_sizes[i]);
    return is_sent;
}

/* Copy as FETCH, STORE or KEEP asks, and answer. */
static bool serve_copy(struct object *object, const struct call *call, void *values, const struct message *message,
                       const struct layout *layout, int descriptor) {
    struct shared once = {0}, *shared = message->kind == KEEP ? &object->slot : &once;
    unmap_shared(shared);
    struct answer answer = {.error = map_shared(shared, layout, descriptor)};
    if (descriptor >= 0) close(descriptor);
    if (!answer.error) copy(shared, values, message->kind == STORE);
    if (message->kind == KEEP) object->call = *call, object->need_not_wait = message->numbers[0];
    unmap_shared(&once);
    return send_all(&answer, sizeof answer);
}

/* Serve the helper until it is done, and put the call's result in `result`. Return false if the helper is lost. */
static bool converse(struct object *object, struct relay *relay, const struct call *call, void *values,
                     int64_t *result) {
    for (;;) {
        struct message message;
        int descriptor;
        char *payload = receive_message(&message, &descriptor);
        if (!payload) return false;
        bool is_served = true;
        if (message.kind == DONE) *result = message.numbers[0] < 0 ? fail("%s", payload) : message.numbers[0];
        else if (message.kind >= VOTE) is_served = hold_round(relay, &message, payload);
        else is_served = serve_copy(object, call, values, &message, (struct layout *)payload, descriptor);
        free(payload);
        if (message.kind == DONE || !is_served) return is_served;
    }
}

/* Have the helper make a call. Return false if the helper is lost. */
static bool ask(struct object *object, struct relay *relay, struct request *request, const char *texts[TEXTS],
                void *values, int64_t *result) {
    request->values = values ? VALUES_TO_FETCH : NO_VALUES;
    if (values && is(texts[CALL_NAME], "append") && object->slot.bytes &&
        memcmp(&object->call, &request->call, sizeof object->call) == 0) {
        if (!await_appends(object->last_append) || !await_appends(appends_sent - MOST_UNANSWERED)) return false;
        copy(&object->slot, values, false);
        request->values = VALUES_IN_SLOT;
        if (object->need_not_wait && !an_append_has_failed) {
            object->last_append = ++appends_sent;
            *result = 0;
            return send_request(request, texts);
        }
    }
    return await_appends(appends_sent) && send_request(request, texts) &&
           converse(object, relay, &request->call, values, result);
}

static bool is_collective(const char *name) {
    return is(name, "create") || is(name, "stream") || is(name, "append") || is(name, "truncate") ||
           is(name, "write") || is(name, "flush") || is(name, "close");
}

/* Hold a collective call's last round, after which it has failed on all ranks or on none. */
static int64_t agree(struct relay *relay, bool is_lost, int64_t result) {
    struct message done = {.kind = DONE, .numbers = {result < 0}};
    bool has_failed = vote(relay, is_lost ? NULL : &done).numbers[0] || relay->is_broken;
    return has_failed && result >= 0 ? fail("the call failed on another rank") : result;
}

static int64_t report_lost(void) {
    return fail("tcompress's helper process has ended, so its files are as they were at their last flush. "
                "If tcompress was moved or upgraded, link this program again");
}

/* A program that does not check each call learns here why it got no handle. */
static int64_t report_not_open(int64_t handle) {
    static const char after[] = "the file or stream is not open, after this failure: ";
    if (handle) return fail("the file or stream is not open: it was closed, or belongs to a parent process");
    if (!*cause) return fail("the file or stream was never opened");
    if (strncmp(cause, after, strlen(after)) == 0) return -1;
    char earlier[sizeof cause];
    return fail("%s%s", after, strcpy(earlier, cause));
}

static int64_t perform(const struct call *call, const char *texts[TEXTS], void *values, const tcz_team *team) {
    const char *name = texts[CALL_NAME];
    bool makes_file = is(name, "create") || is(name, "open");
    struct object *object = find(call->handle), *made = NULL;
    if (!makes_file && !object) return report_not_open(call->handle);
    if (team && !team->size) return fail("MPI is not running, or the communicator is null");
    if (makes_file || is(name, "stream")) {
        if (!(made = malloc(sizeof *made))) return fail("out of memory");
        *made = (struct object){.next = objects, .file = makes_file ? made : object};
        made->handle = ++objects_made * RANKS + (makes_file ? 0 : (uint64_t)call->shape.rank % RANKS);
        if (team) made->relay.team = *team;
        objects = made;
        if (makes_file) object = made;
    }
    struct relay *relay = &object->file->relay;
    struct request request = {made ? made->handle : 0, 0, relay->team.rank, relay->team.size, {0}, *call};
    int64_t result = -1;
    int error = makes_file ? start_helper() : 0;
    bool is_lost = error || object->is_lost;
    if (!is_lost && (is_lost = !ask(object, relay, &request, texts, values, &result))) lose_helper();
    if (is_lost) result = error ? fail("cannot start %s: %s", helper_command[0], strerror(error)) : report_lost();
    if (relay->team.size && is_collective(name)) result = agree(relay, is_lost, result);
    if (is(name, "close") || is(name, "abort")) release(object);
    if (made && result < 0) release(made);
    return made && result >= 0 ? request.new_handle : result;
}

int64_t tcz_perform(const char *call_name, const struct call *call, const char *name, const char *text, void *values,
                    const tcz_team *team) {
    if (is_inside) return fail("a signal handler called tcompress during another of its calls");
    is_inside = true;
    char folder[PATH_MAX]; /* the program may have left the one in which the helper started */
    const char *texts[TEXTS] = {call_name, name, text, call->handle ? NULL : getcwd(folder, sizeof folder)};
    pthread_mutex_lock(&turn);
    int64_t result = perform(call, texts, values, team);
    pthread_mutex_unlock(&turn);
    is_inside = false;
    return result;
}
