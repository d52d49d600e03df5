/* The functions of tcompress.h. Each only packs its arguments: the helper checks them. */
#include "calls.h"

static struct axes axes(int rank, const int64_t *at) {
    struct axes given = {.rank = at || !rank ? rank : ABSENT};
    for (int i = 0; at && i < rank && i < TCZ_MAX_RANK; i++) given.at[i] = at[i];
    return given;
}

static struct call on(const void *handle, tcz_type type, int64_t number) {
    struct axes none = {.rank = ABSENT};
    return (struct call){(intptr_t)handle, type, number, 0, none, none, none, none, none};
}

static struct call on_array(tcz_file *file, tcz_type type, int rank, const int64_t *shape, const int64_t *start,
                            const int64_t *count) {
    struct call call = on(file, type, 0);
    call.shape = axes(rank, shape), call.start = axes(rank, start), call.count = axes(rank, count);
    return call;
}

static int64_t perform(const char *call_name, struct call call, const char *name, const char *text,
                       const void *values) {
    return tcz_perform(call_name, &call, name, text, (void *)values, NULL);
}

static void *made(int64_t handle) { return handle < 0 ? NULL : (void *)(intptr_t)handle; }

tcz_file *tcz_create_shared(const char *path, const tcz_team *team, const char *options) {
    struct call call = on(NULL, 0, 0);
    return made(tcz_perform("create", &call, path, options, NULL, team));
}

tcz_file *tcz_create(const char *path, const char *options) { return tcz_create_shared(path, NULL, options); }

tcz_file *tcz_open(const char *path, const char *options) {
    return made(perform("open", on(NULL, 0, 0), path, options, NULL));
}

int tcz_flush(tcz_file *file) { return perform("flush", on(file, 0, 0), NULL, NULL, NULL); }

int tcz_close(tcz_file *file) { return perform("close", on(file, 0, 0), NULL, NULL, NULL); }

int tcz_abort(tcz_file *file) { return perform("abort", on(file, 0, 0), NULL, NULL, NULL); }

tcz_stream *tcz_stream_open_region(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape,
                                   const int64_t *start, const int64_t *count, const char *options) {
    return made(perform("stream", on_array(file, type, rank, shape, start, count), name, options, NULL));
}

tcz_stream *tcz_stream_open(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape,
                            const char *options) {
    return tcz_stream_open_region(file, name, type, rank, shape, NULL, NULL, options);
}

int tcz_append(tcz_stream *stream, const void *values) {
    return perform("append", on(stream, 0, 0), NULL, NULL, values);
}

int tcz_append_strided(tcz_stream *stream, const void *first, const int64_t *strides) {
    struct call call = on(stream, 0, 0);
    call.strides = axes(call.handle % RANKS, strides);
    return perform("append", call, NULL, NULL, first);
}

int64_t tcz_length(tcz_stream *stream) { return perform("length", on(stream, 0, 0), NULL, NULL, NULL); }

int tcz_truncate(tcz_stream *stream, int64_t length) {
    return perform("truncate", on(stream, 0, length), NULL, NULL, NULL);
}

int tcz_write_region(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape,
                     const int64_t *start, const int64_t *count, const void *values, const char *options) {
    return perform("write", on_array(file, type, rank, shape, start, count), name, options, values);
}

int tcz_write(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *shape, const void *values,
              const char *options) {
    return tcz_write_region(file, name, type, rank, shape, NULL, NULL, values, options);
}

int tcz_shape(tcz_file *file, const char *name, int capacity, int64_t *shape) {
    return perform("shape", on(file, TCZ_INT64, capacity), name, NULL, shape);
}

int tcz_read(tcz_file *file, const char *name, tcz_type type, int rank, const int64_t *start, const int64_t *count,
             void *values, const char *options) {
    return perform("read", on_array(file, type, rank, NULL, start, count), name, options, values);
}

int tcz_set_attr(tcz_file *file, const char *name, tcz_type type, int64_t count, const void *values) {
    return perform("set_attr", on(file, type, count), name, NULL, values);
}

int tcz_set_attr_text(tcz_file *file, const char *name, const char *text) {
    return perform("set_attr_text", on(file, 0, 0), name, text, NULL);
}

int tcz_get_attr(tcz_file *file, const char *variable, const char *name, tcz_type type, int64_t count, void *values) {
    return perform("get_attr", on(file, type, count), name, variable, values);
}

int tcz_get_attr_text(tcz_file *file, const char *variable, const char *name, char *text, size_t capacity) {
    return perform("get_attr_text", on(file, TCZ_UINT8, capacity), name, variable, text);
}
