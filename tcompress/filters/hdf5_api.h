/* The part of HDF5's interface, from 1.10 on, that the filter uses.
 *
 * plugin.c includes this file and libraries.py hands it to cffi, which runs no preprocessor: so it has
 * no directives. Each looks the functions up in a copy of HDF5 that is already loaded.
 */
typedef int64_t hid_t;

enum {
    H5Z_CLASS_T_VERS = 1,
    H5D_FILL_VALUE_USER_DEFINED = 2,
    H5F_OBJ_DATASET = 0x2,
    H5F_OBJ_ALL = 0x1F,
    H5S_MAX_RANK = 32,
    MOST_WORDS = 32 /* of a filter's parameters that we read: more than ours ever has */
};

typedef int (*H5Z_set_local_func_t)(hid_t, hid_t, hid_t);
typedef size_t (*H5Z_func_t)(unsigned, size_t, const unsigned *, size_t, size_t *, void **);
typedef struct {
    int version, id;
    unsigned encoder_present, decoder_present;
    const char *name;
    void *can_apply;
    H5Z_set_local_func_t set_local;
    H5Z_func_t filter;
} H5Z_class2_t;

int H5Dflush(hid_t);
hid_t H5Dget_create_plist(hid_t);
ssize_t H5Fget_obj_count(hid_t, unsigned);
ssize_t H5Fget_obj_ids(hid_t, unsigned, size_t, hid_t *);
int H5Pclose(hid_t);
int H5Pfill_value_defined(hid_t, int *);
int H5Pget_chunk(hid_t, int, uint64_t *);
int H5Pget_fill_value(hid_t, hid_t, void *);
int H5Pget_filter2(hid_t, unsigned, unsigned *, size_t *, unsigned *, size_t, char *, unsigned *);
int H5Pget_nfilters(hid_t);
int H5Pmodify_filter(hid_t, int, unsigned, size_t, const unsigned *);
int H5Tencode(hid_t, void *, size_t *);
size_t H5Tget_size(hid_t);
int H5Zregister(const void *);
