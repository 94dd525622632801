/* Sharing a block with other processes of the same user, with no copy. */
#ifndef FOREBAY_C_SHARE_H
#define FOREBAY_C_SHARE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Plain bytes, to be sent by any means. They hold a secret. */
typedef struct forebay_ticket {
  unsigned char bytes[128];
} forebay_ticket;

/** The ticket is good until the block is freed. A free takes effect once every importer has closed the block
 * or died. On "host" and "sim" the block must be of a group with shareable=on. */
FOREBAY_API forebay_status forebay_export(const void* block, forebay_ticket* out);
/** Makes the block's ticket stale, if it has one. Importers keep what they have. */
FOREBAY_API forebay_status forebay_revoke_ticket(const void* block);
/** Maps the block on the same device, at another address. `bytes` may be null. */
FOREBAY_API forebay_status forebay_import(const forebay_ticket* ticket, void** out, size_t* bytes);
/** Waits for the device's work, and unmaps the block. Ignores null. */
FOREBAY_API forebay_status forebay_close_import(void* block);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
