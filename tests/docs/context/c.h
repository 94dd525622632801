/* What the manual's C samples take for granted. */
#include <forebay/forebay.h>

extern forebay_stream* stream;
extern forebay_workspace* scratch;
extern forebay_workspace_scope* scope;
extern forebay_array* array;
extern void* data;
