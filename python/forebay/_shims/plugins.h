/* The C entry points of the plug-ins' library, which its Python binding, the PyTorch shims and the libraries
 * themselves call. They are private to the package. All are thread-safe, and none throws.
 *
 * An allocation that fails gives null, and forebay_plugin_error says why. A free never fails. */
#ifndef FOREBAY_PLUGINS_H
#define FOREBAY_PLUGINS_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct forebay_pool;

/** The message of this thread's last failure. */
const char* forebay_plugin_error(void);
bool forebay_plugin_ran_out_of_memory(void);
/** How many allocations have failed in the process. The last one's message is copied to `message`. */
uint64_t forebay_plugin_failures(char* message, size_t capacity);

/* Labels */

/** Labels each block that has no label with the line of Python that asked for it. `rules` has a line for each
 * prefix of a file name: '-' and a prefix is never named, '?' and a prefix only where no other file can be.
 * A recording also gets each block's stack. The first call's rules stay. False if this build cannot read the
 * frames of that PY_VERSION_HEX. */
bool forebay_plugin_start_labels(unsigned long python_version, const char* rules);
/** Returns once no thread is reading its frames, which the interpreter frees as it ends. */
void forebay_plugin_stop_labels(void);

/* Modules and roles, for a recording of PyTorch. A module is the address of its Python object. */

/** Where the calling thread is in autograd's graph. */
typedef struct forebay_autograd_place {
  uint64_t thread;
  uint64_t next_node; /* the number that this thread's next node will get */
  bool grad_enabled;
  /* The node whose backward is running: its mangled type, or null, and which thread made it as which number.
   */
  const char* node_type;
  uint64_t node_thread;
  uint64_t node;
} forebay_autograd_place;

void forebay_plugin_use_autograd(void (*read)(forebay_autograd_place* place));
/** These are Python objects, which must never be destroyed. `module_call` is the code that every call of a
 * module runs. The main thread soon calls `inspect(wishes)` when there is something to name or tag, between
 * `before = set_compiler(None)` and `set_compiler(before)`. */
void forebay_plugin_use_modules(void* module_call, void* inspect, void* set_compiler);
/** What `inspect` would be given now, and then is not. */
unsigned forebay_plugin_take_wishes(void);
/** A null name says that the module has been destroyed. */
void forebay_plugin_name_module(void* module, const char* name);
/** Each tag is three numbers: an address in a block, a role and a module or 0. It sets the address to 0 if a
 * pool has that block. Returns how many blocks it told anything new of. */
size_t forebay_plugin_tag(uint64_t* tags, size_t count);
/** Tensors of a role have `bytes` on a device that are no pool's, mapped from `file` unless that is "". */
void forebay_plugin_note_outside(const char* device, int role, uint64_t bytes, const char* file);

/* The host. A pool that is given is kept for the life of the process. */

/** A PyDataMem_Handler that is never destroyed. It hands `previous` the blocks that are not the pool's.
 * `huge_pages` is NumPy's switch now, and `read_switch` the C function of `_get_madvise_hugepage`, or null.
 */
void* forebay_plugin_numpy_handler(struct forebay_pool* pool, const void* previous, bool huge_pages,
                                   void* read_switch);

/** Call it once, before the two that follow. */
void forebay_plugin_host_use(struct forebay_pool* pool);
void* forebay_plugin_host_allocate(size_t bytes);
void forebay_plugin_host_free(void* block);

/* CUDA. PyTorch's shim uses plugins_cuda.hpp. */

/** Chooses a GPU's pool instead of its default one. False if it has allocated from another already. */
bool forebay_plugin_cuda_use(int device, struct forebay_pool* pool);
bool forebay_plugin_cuda_is_used(int device);
/** The GPU whose default pinned pool PyTorch uses; -1 if it has used none. */
int forebay_plugin_cuda_pinned_device(void);
/** Begins to use a GPU, and so chooses its pool. */
void forebay_plugin_cuda_open(int device);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
