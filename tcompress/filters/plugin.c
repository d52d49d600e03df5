/* The tcompress filter for programs that are not Python: h5dump, ncdump, NCO, CDO, VTK, solvers.
 *
 * It hands each chunk to a Python process over a socket pair; helper.py is the other end. It links only
 * with libc. Reading and writing chunks call no function of HDF5's, so they work where a program hides
 * or renames those. Creating a dataset finds them in whichever copy of HDF5 is calling. `build.py`
 * defines FILTER_ID.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "channel.h"
#include "hdf5_api.h"

#ifdef __APPLE__
#define program_invocation_short_name getprogname()
#endif

enum { FILL_SIZE = 16, FILTER = 0, SET_LOCAL = 1, ATTEMPTS = 3 };

struct request {
    uint64_t payload_size; /* of a chunk, or of an encoded datatype */
    uint64_t chunk_shape[H5S_MAX_RANK];
    uint32_t task, flags, position, rank, has_fill, word_count, words[MOST_WORDS];
    unsigned char fill[FILL_SIZE];
};

struct reply {
    uint64_t failed, payload_size; /* of a chunk, of words, or of a message */
};

#define CALL(name) ((__typeof__(name) *)dlsym(hdf5, #name))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void complain(const char *text, size_t length) {
    fprintf(stderr, "%.*s\n", (int)length, text);
    /* h5repack would go on without the filter, and report success. */
    if (strncmp(program_invocation_short_name, "h5repack", 8) == 0) _exit(EXIT_FAILURE);
}
#define COMPLAIN(text) complain(text, sizeof text - 1)

/* Return the library that holds `address`, or the program itself if HDF5 is linked into that. */
static void *library_at(void *address) {
    Dl_info info;
    void *hdf5 = dladdr(address, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!hdf5) hdf5 = dlopen(NULL, RTLD_LAZY);
    if (CALL(H5Pmodify_filter)) return hdf5;
    COMPLAIN("tcompress filter: this program hides HDF5's functions, so it cannot create a filtered dataset");
    return NULL;
}

/* H5close unloads the plugin, and a solver may call that after every dump. */
__attribute__((destructor)) static void unload(void) {
    if (pthread_mutex_trylock(&lock)) return;
    stop_helper();
    pthread_mutex_unlock(&lock);
}

/* Send a request and return the reply's payload, or stop the helper and return NULL. */
static char *exchange(struct request *request, void *payload, struct reply *reply) {
    if (start_helper()) return NULL;
    char *answer = NULL;
    if (send_all(request, sizeof *request) && send_all(payload, request->payload_size) &&
        receive_all(reply, sizeof *reply) && (answer = malloc(reply->payload_size)) &&
        receive_all(answer, reply->payload_size))
        return answer;
    free(answer);
    stop_helper();
    return NULL;
}

/* Return the helper's answer in memory from malloc, or NULL after saying what went wrong. */
static void *ask(struct request *request, void *payload, size_t *size) {
    struct reply reply = {0};
    char *answer = NULL;
    pthread_mutex_lock(&lock);
    /* The helper keeps no state, so a new one can take the request of one that was killed. */
    for (int attempt = 0; attempt < ATTEMPTS && !answer; attempt++) answer = exchange(request, payload, &reply);
    pthread_mutex_unlock(&lock);
    *size = reply.payload_size;
    if (answer && !reply.failed) return answer;
    if (answer) complain(answer, *size);
    else COMPLAIN("tcompress filter: Python did not answer; if it has moved, run `tcompress plugin install`");
    free(answer);
    return NULL;
}

static int set_local(hid_t properties, hid_t type, hid_t space) {
    (void)space;
    void *hdf5 = library_at(__builtin_return_address(0));
    if (!hdf5) return -1;
    struct request request = {.task = SET_LOCAL};
    size_t count = 0, size = 0;
    for (; (int)request.position < CALL(H5Pget_nfilters)(properties); request.position++) {
        count = MOST_WORDS;
        if (CALL(H5Pget_filter2)(properties, request.position, &request.flags, &count, request.words, 0, NULL,
                                 NULL) == FILTER_ID)
            break;
    }
    request.word_count = count;
    request.rank = CALL(H5Pget_chunk)(properties, H5S_MAX_RANK, request.chunk_shape);
    int fill = 0;
    CALL(H5Pfill_value_defined)(properties, &fill);
    request.has_fill = fill == H5D_FILL_VALUE_USER_DEFINED && CALL(H5Tget_size)(type) <= FILL_SIZE &&
                       CALL(H5Pget_fill_value)(properties, type, request.fill) >= 0;
    CALL(H5Tencode)(type, NULL, &size);
    void *encoded = malloc(request.payload_size = size);
    unsigned *words = NULL;
    if (encoded && CALL(H5Tencode)(type, encoded, &size) >= 0) words = ask(&request, encoded, &size);
    int status = words ? CALL(H5Pmodify_filter)(properties, FILTER_ID, request.flags, size / 4, words) : -1;
    free(encoded);
    free(words);
    dlclose(hdf5);
    return status;
}

static size_t filter(unsigned flags, size_t count, const unsigned *words, size_t size, size_t *capacity,
                     void **buffer) {
    struct request request = {.payload_size = size, .task = FILTER, .flags = flags, .word_count = count};
    for (size_t i = 0; i < count && i < MOST_WORDS; i++) request.words[i] = words[i];
    void *result = ask(&request, *buffer, &size);
    if (result) {
        free(*buffer); /* on POSIX systems, HDF5 takes its buffers from malloc */
        *buffer = result, *capacity = size;
    }
    return result ? size : 0;
}

static const H5Z_class2_t definition = {H5Z_CLASS_T_VERS, FILTER_ID, 1, 1, "tcompress", NULL, set_local, filter};

int H5PLget_plugin_type(void) { return 0; /* H5PL_TYPE_FILTER */ }
const void *H5PLget_plugin_info(void) { return &definition; }
