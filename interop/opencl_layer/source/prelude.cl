// The pipe built-ins, for source that rewrite.cpp has been over. <forebay/pipe_layout.h> comes before this
// text, and states the protocol. A `pipe T` is now a pointer to T, which in truth points at the header.

typedef __global struct forebay_pipe_header* __forebay_ring;
typedef __global struct forebay_pipe_end* __forebay_end;

// The count of packets, then the position of the first. A count of 0 is no reservation.
typedef ulong __forebay_reserve_id_t;
#define __forebay_CLK_NULL_RESERVE_ID ((ulong)0)
#define __forebay_inline static inline __attribute__((always_inline, unused))

__forebay_inline bool __forebay_is_valid_reserve_id(ulong id) {
  return id != 0;
}

#if defined(__forebay_on_cpu) && defined(__clang__)
// Intel's runtime puts a fence beside each ordered atomic of OpenCL C, which makes it several times as slow
// as the compiler's own.
#define __forebay_load(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#define __forebay_store(counter, value) __atomic_store_n(counter, value, __ATOMIC_RELEASE)
#define __forebay_add(counter, value) __atomic_fetch_add(counter, value, __ATOMIC_ACQ_REL)
__forebay_inline uint __forebay_swap(__global uint* counter, uint expected, uint value) {
  __atomic_compare_exchange_n(counter, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  return expected;
}
#elif __OPENCL_C_VERSION__ == 200 ||                                           \
    (__OPENCL_C_VERSION__ > 200 && defined(__opencl_c_atomic_order_acq_rel) && \
     defined(__opencl_c_atomic_scope_device))
#define __forebay_atomic(counter) ((volatile __global atomic_uint*)(counter))
__forebay_inline uint __forebay_load(__global uint* counter) {
  return atomic_load_explicit(__forebay_atomic(counter), memory_order_acquire, memory_scope_device);
}
__forebay_inline void __forebay_store(__global uint* counter, uint value) {
  atomic_store_explicit(__forebay_atomic(counter), value, memory_order_release, memory_scope_device);
}
__forebay_inline uint __forebay_add(__global uint* counter, uint value) {
  return atomic_fetch_add_explicit(__forebay_atomic(counter), value, memory_order_acq_rel,
                                   memory_scope_device);
}
// Gives the value that was there.
__forebay_inline uint __forebay_swap(__global uint* counter, uint expected, uint value) {
  atomic_compare_exchange_strong_explicit(__forebay_atomic(counter), &expected, value, memory_order_acq_rel,
                                          memory_order_acquire, memory_scope_device);
  return expected;
}
#else
// The atomics of OpenCL 1.2 order nothing by themselves.
__forebay_inline uint __forebay_fenced(uint value) {
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  return value;
}
__forebay_inline uint __forebay_load(__global uint* counter) {
  return __forebay_fenced(atomic_or(counter, 0U));
}
__forebay_inline void __forebay_store(__global uint* counter, uint value) {
  atomic_xchg(counter, __forebay_fenced(value));
}
__forebay_inline uint __forebay_add(__global uint* counter, uint value) {
  return __forebay_fenced(atomic_add(counter, __forebay_fenced(value)));
}
__forebay_inline uint __forebay_swap(__global uint* counter, uint expected, uint value) {
  return __forebay_fenced(atomic_cmpxchg(counter, expected, __forebay_fenced(value)));
}
#endif

__forebay_inline __forebay_end __forebay_end_of(__forebay_ring ring, bool writes) {
  return writes ? &ring->write : &ring->read;
}

// A packet that is larger than the pipe's would overrun the ring, so such a pipe is always full and empty.
__forebay_inline ulong __forebay_reserve(__forebay_ring ring, bool writes, uint size, uint count) {
  if (count == 0 || size > ring->packet_size) return 0;
  const __forebay_end own = __forebay_end_of(ring, writes);
  const __forebay_end other = __forebay_end_of(ring, !writes);
  __global uint* const limit = ring->exclusive ? &other->reserved : &other->published;
  const uint lead = writes ? ring->capacity : 0;
  uint start = __forebay_load(&own->reserved);
  while (__forebay_load(limit) + lead - start >= count) {
    const uint found = __forebay_swap(&own->reserved, start, start + count);
    if (found == start) return (ulong)count << 32 | start;
    start = found;
  }
  return 0;
}

__forebay_inline void __forebay_commit(__forebay_ring ring, bool writes, ulong id) {
  const uint count = (uint)(id >> 32);
  if (ring->exclusive || count == 0) return;
  const __forebay_end own = __forebay_end_of(ring, writes);
  uint done = __forebay_load(&own->done) + count;
  if (done == __forebay_load(&own->reserved)) __forebay_store(&own->published, done);

  done = __forebay_add(&own->done, count) + count;
  if (done != __forebay_load(&own->reserved)) return;
  uint published = __forebay_load(&own->published);
  while (done - published - 1 < ring->capacity) {
    const uint found = __forebay_swap(&own->published, published, done);
    published = found == published ? done : found;
  }
}

__forebay_inline uint __forebay_held(__forebay_ring ring) {
  const uint read = __forebay_load(&ring->read.published);
  const uint held = __forebay_load(&ring->write.published) - read;
  return held < ring->capacity ? held : ring->capacity;
}

__forebay_inline __global uchar* __forebay_slot(__forebay_ring ring, uint size, ulong id, uint index) {
  const size_t slot = ((uint)id + index) & ring->slot_mask;
  return (__global uchar*)ring + FOREBAY_PIPE_HEADER_BYTES + slot * size;
}

__forebay_inline bool __forebay_leads(void) {
  return (get_local_id(0) | get_local_id(1) | get_local_id(2)) == 0;
}

// The second barrier lets the word be used again.
__forebay_inline ulong __forebay_work_group_reserve(__forebay_ring ring, bool writes, uint size, uint count,
                                                    __local ulong* word) {
  if (__forebay_leads()) *word = __forebay_reserve(ring, writes, size, count);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  const ulong id = *word;
  barrier(CLK_LOCAL_MEM_FENCE);
  return id;
}

// Without the second barrier PoCL miscompiles a commit inside an `if`.
__forebay_inline void __forebay_work_group_commit(__forebay_ring ring, bool writes, ulong id) {
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (__forebay_leads()) __forebay_commit(ring, writes, id);
  barrier(CLK_GLOBAL_MEM_FENCE);
}

// These are macros so that a device without sub-groups never sees them.
#define __forebay_sub_group_reserve(p, writes, n)                                                       \
  ({                                                                                                    \
    const uint __forebay_count = n;                                                                     \
    ulong __forebay_id = 0;                                                                             \
    if (get_sub_group_local_id() == 0) __forebay_id = __forebay_reserve_at(p, writes, __forebay_count); \
    sub_group_barrier(CLK_GLOBAL_MEM_FENCE);                                                            \
    sub_group_broadcast(__forebay_id, 0U);                                                              \
  })
#define __forebay_sub_group_commit(p, writes, id)                                                 \
  ({                                                                                              \
    const ulong __forebay_id = id;                                                                \
    sub_group_barrier(CLK_GLOBAL_MEM_FENCE);                                                      \
    if (get_sub_group_local_id() == 0) __forebay_commit((__forebay_ring)p, writes, __forebay_id); \
    sub_group_barrier(CLK_GLOBAL_MEM_FENCE);                                                      \
  })

// Packets move inside macros, since a pointer may be of any address space and there may be no generic one.
#define __forebay_require_type(T, p, why) _Static_assert(__builtin_types_compatible_p(T, __typeof__(*p)), why)
#define __forebay_pipe_of(T, p)                                                       \
  ({                                                                                  \
    __forebay_require_type(T, p, "the function takes a pipe of another packet type"); \
    p;                                                                                \
  })
#define __forebay_copy_out(packet, slot) __builtin_memcpy(packet, slot, sizeof(*packet))
#define __forebay_copy_in(packet, slot) __builtin_memcpy(slot, packet, sizeof(*packet))
#define __forebay_move(copy, p, id, index, pointer, then)                                                   \
  ({                                                                                                        \
    __auto_type __forebay_packet = pointer;                                                                 \
    __forebay_require_type(__typeof__(*__forebay_packet), p, "the packet's type is not the pipe's");        \
    const uint __forebay_index = index;                                                                     \
    const ulong __forebay_id = id;                                                                          \
    const bool __forebay_fits = __forebay_index < (uint)(__forebay_id >> 32);                               \
    if (__forebay_fits) {                                                                                   \
      copy(__forebay_packet, __forebay_slot((__forebay_ring)p, sizeof(*p), __forebay_id, __forebay_index)); \
      then;                                                                                                 \
    }                                                                                                       \
    __forebay_status(__forebay_fits);                                                                       \
  })
__forebay_inline int __forebay_status(bool moved) {
  return moved ? 0 : -1;
}

#define __forebay_reserve_at(p, writes, n) __forebay_reserve((__forebay_ring)p, writes, sizeof(*p), n)
#define __forebay_move_one(copy, p, writes, pointer)                      \
  __forebay_move(copy, p, __forebay_reserve_at(p, writes, 1), 0, pointer, \
                 __forebay_commit((__forebay_ring)p, writes, __forebay_id))

#define __forebay_read_pipe(p, to) __forebay_move_one(__forebay_copy_out, p, false, to)
#define __forebay_write_pipe(p, from) __forebay_move_one(__forebay_copy_in, p, true, from)
#define __forebay_read_pipe_at(p, id, index, to) __forebay_move(__forebay_copy_out, p, id, index, to, (void)0)
#define __forebay_write_pipe_at(p, id, index, from) \
  __forebay_move(__forebay_copy_in, p, id, index, from, (void)0)
#define __forebay_reserve_read_pipe(p, n) __forebay_reserve_at(p, false, n)
#define __forebay_reserve_write_pipe(p, n) __forebay_reserve_at(p, true, n)
#define __forebay_commit_read_pipe(p, id) __forebay_commit((__forebay_ring)p, false, id)
#define __forebay_commit_write_pipe(p, id) __forebay_commit((__forebay_ring)p, true, id)
#define __forebay_work_group_reserve_read_pipe(p, n) \
  __forebay_work_group_reserve((__forebay_ring)p, false, sizeof(*p), n, __forebay_word)
#define __forebay_work_group_reserve_write_pipe(p, n) \
  __forebay_work_group_reserve((__forebay_ring)p, true, sizeof(*p), n, __forebay_word)
#define __forebay_work_group_commit_read_pipe(p, id) __forebay_work_group_commit((__forebay_ring)p, false, id)
#define __forebay_work_group_commit_write_pipe(p, id) __forebay_work_group_commit((__forebay_ring)p, true, id)
#define __forebay_sub_group_reserve_read_pipe(p, n) __forebay_sub_group_reserve(p, false, n)
#define __forebay_sub_group_reserve_write_pipe(p, n) __forebay_sub_group_reserve(p, true, n)
#define __forebay_sub_group_commit_read_pipe(p, id) __forebay_sub_group_commit(p, false, id)
#define __forebay_sub_group_commit_write_pipe(p, id) __forebay_sub_group_commit(p, true, id)
#define __forebay_get_pipe_num_packets(p) __forebay_held((__forebay_ring)p)
#define __forebay_get_pipe_max_packets(p) ((uint)((__forebay_ring)p)->capacity)
