/* Copying between the caller's array and memory that is shared with the helper.
 *
 * Values move only as bytes, so a signalling NaN sets off no floating-point trap.
 */
#include <string.h>
#include <sys/mman.h>

struct shared {
    char *bytes;
    struct layout layout;
};

static char *copy_axis(const struct layout *layout, int axis, char *own, char *shared, bool is_store) {
    if (axis == layout->lengths.rank) {
        memcpy(is_store ? own : shared, is_store ? shared : own, layout->run);
        return shared + layout->run;
    }
    for (int64_t i = 0; i < layout->lengths.at[axis]; i++)
        shared = copy_axis(layout, axis + 1, own + i * layout->strides.at[axis], shared, is_store);
    return shared;
}

static void copy(const struct shared *shared, void *values, bool is_store) {
    copy_axis(&shared->layout, 0, (char *)values + shared->layout.offset, shared->bytes, is_store);
}

/* Return 0 or an errno. */
static int map_shared(struct shared *shared, const struct layout *layout, int descriptor) {
    if (descriptor < 0) return EMFILE; /* the system drops a descriptor for which there is no room */
    void *bytes = mmap(NULL, layout->size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (bytes == MAP_FAILED) return errno;
    *shared = (struct shared){bytes, *layout};
    return 0;
}

static void unmap_shared(struct shared *shared) {
    if (shared->bytes) munmap(shared->bytes, shared->layout.size);
    shared->bytes = NULL;
}
