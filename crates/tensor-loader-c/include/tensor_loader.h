// tensor-loader: opens model weights in any format, and executes nothing in them.
//
// - A function that can fail returns a tl_status. Unless that is TL_OK, tl_last_error() says why, and a
//   handle that it was to give is NULL.
// - Free each handle with its own function, in any order: a tensor keeps its file open. Freeing NULL is fine.
// - Weights and tensors never change, so several threads may use them at once.
// - A pointer may be NULL only where that is said. NULL elsewhere gives TL_INVALID_ARGUMENT, or zero from a
//   function without a status. Any other pointer must be valid for what its type and length say.
// - A callback must return: neither longjmp nor an exception may leave it.

#ifndef TENSOR_LOADER_H
#define TENSOR_LOADER_H

// Generated from the crate's source by `UPDATE_SNAPSHOT=1 cargo test -p tensor-loader-c`.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// From <dlpack/dlpack.h>, version 1.0 or later.
struct DLManagedTensorVersioned;

// How a call ended. Later versions may add codes.
typedef enum tl_status {
  // Success.
  TL_OK = 0,
  // The operating system or the store refused, other than with one of the next two.
  TL_IO = 1,
  // The path or URL leads to nothing.
  TL_NO_SUCH_FILE = 2,
  // Permission or credentials are lacking.
  TL_PERMISSION_DENIED = 3,
  // The input is no weight file.
  TL_UNKNOWN_FORMAT = 4,
  // The input is cut off or damaged.
  TL_MALFORMED = 5,
  // The input or the request is sound, but not supported.
  TL_UNSUPPORTED = 6,
  // The input exceeds a limit, which tl_options_set_limit can raise.
  TL_LIMIT = 7,
  // Nothing in the weights has that name.
  TL_NOT_FOUND = 8,
  // Several parts of the input could be the model.
  TL_AMBIGUOUS = 9,
  // The tensor's type does not allow this.
  TL_WRONG_TYPE = 10,
  // The tensor has a shape and a type, but no data.
  TL_NO_DATA = 11,
  // A pointer is NULL, or an index, an axis, a range, a length or a name does not fit.
  TL_INVALID_ARGUMENT = 12,
  // Memory could not be allocated.
  TL_OUT_OF_MEMORY = 13,
  // A callback asked to stop.
  TL_CANCELLED = 14,
  // A fault of the library itself.
  TL_INTERNAL = 15,
} tl_status;

// Which field of a tl_value holds it.
typedef enum tl_value_kind {
  // Python's None.
  TL_VALUE_NONE = 0,
  // `integer`, which is 0 or 1.
  TL_VALUE_BOOL = 1,
  // `integer`.
  TL_VALUE_INTEGER = 2,
  // `text`: any other integer, in decimal, or beyond 32,768 bits in hexadecimal after "0x".
  TL_VALUE_BIG_INTEGER = 3,
  // `real`.
  TL_VALUE_REAL = 4,
  // `text`, in UTF-8.
  TL_VALUE_STRING = 5,
  // `text`, which may be any bytes.
  TL_VALUE_BYTES = 6,
  // `count` values, which tl_value_item gives.
  TL_VALUE_LIST = 7,
} tl_value_kind;

// How to open weights, and how their tensors are read. It may be freed once they are open.
typedef struct tl_options tl_options;

// A named array. Making one, or a view of one, reads nothing.
typedef struct tl_tensor tl_tensor;

// An opened file or folder.
typedef struct tl_weights tl_weights;

// Text from a file, valid while the handle that gave it lives. It is not followed by a zero, and may hold
// one: print it with "%.*s".
typedef struct tl_text {
  // Never NULL.
  const char *data;
  // In bytes.
  size_t len;
} tl_text;

// A value of the metadata, valid while its weights live. The fields that its kind does not name are zero.
typedef struct tl_value {
  enum tl_value_kind kind;
  int64_t integer;
  double real;
  struct tl_text text;
  size_t count;
  // Private.
  const void *items;
} tl_value;

// A tensor, and where its bytes go.
typedef struct tl_target {
  // What to read.
  const struct tl_tensor *tensor;
  // At any alignment. May be NULL if `len` is 0.
  void *buffer;
  // Must be the tensor's byte length.
  size_t len;
} tl_target;

// A piece of a streamed tensor, valid until the callback returns.
typedef struct tl_chunk {
  // The tensor's position in the array that was given.
  size_t index;
  // Where the piece begins within the tensor's bytes.
  size_t offset;
  // Its bytes.
  const void *data;
  // Their number.
  size_t len;
} tl_chunk;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Gives a row-major DLPack tensor on the CPU, which its new owner frees by its `deleter`.
//
// With `writable`, it has memory of its own. Without, it is the file's own bytes where their layout allows,
// and then carries DLPACK_FLAG_BITMASK_READ_ONLY: writing to those crashes.
enum tl_status tl_tensor_to_dlpack(const struct tl_tensor *tensor,
                                   bool writable,
                                   struct DLManagedTensorVersioned **out);

// The number of metadata values, such as an epoch or a GGUF file's settings.
size_t tl_weights_metadata_count(const struct tl_weights *weights);

// The metadata value at `index`, and its name.
enum tl_status tl_weights_metadata_at(const struct tl_weights *weights,
                                      size_t index,
                                      struct tl_text *name,
                                      struct tl_value *value);

// The metadata value with this name.
enum tl_status tl_weights_metadata(const struct tl_weights *weights,
                                   const char *name,
                                   struct tl_value *value);

// The value at `index` of a list.
enum tl_status tl_value_item(struct tl_value list, size_t index, struct tl_value *item);

// The number of other files in the archive or folder, such as "config.json".
size_t tl_weights_file_count(const struct tl_weights *weights);

// The name and the size of the file at `index`.
enum tl_status tl_weights_file_at(const struct tl_weights *weights,
                                  size_t index,
                                  struct tl_text *name,
                                  uint64_t *size);

// Writes the file at `index` into `buffer`. `len` must be its size.
enum tl_status tl_weights_read_file(const struct tl_weights *weights, size_t index, void *buffer, size_t len);

// The number of entries that hold data but could not be given as tensors. Nothing else is left out.
size_t tl_weights_skipped_count(const struct tl_weights *weights);

// The name of the skipped entry at `index`, and why it was skipped.
enum tl_status tl_weights_skipped_at(const struct tl_weights *weights,
                                     size_t index,
                                     struct tl_text *name,
                                     struct tl_text *reason);

// The number of notices: what opening and each step since have left out or changed.
size_t tl_weights_notice_count(const struct tl_weights *weights);

// The notice at `index`, as one line that is valid while the weights live. It is routine if it is just what the
// step is for, such as a state dict's lack of the optimizer.
enum tl_status tl_weights_notice_at(const struct tl_weights *weights,
                                    size_t index,
                                    struct tl_text *text,
                                    bool *is_routine);

// The default settings.
struct tl_options *tl_options_new(void);

// Frees options.
void tl_options_free(struct tl_options *options);

// The most threads that one read uses. 0, the default, means all cores.
enum tl_status tl_options_set_threads(struct tl_options *options, size_t threads);

// Whether files are read on demand and lent through maps, the default, or read whole into memory on opening.
// A file must not be changed or cut while a tensor borrows from its map.
enum tl_status tl_options_set_mmap(struct tl_options *options, bool mmap);

// Whether opening checks the CRC of every zip entry, which reads the whole file. Off by default.
enum tl_status tl_options_set_verify_checksums(struct tl_options *options, bool verify);

// Whether a read that copies a whole zip entry checks its CRC, in the same pass. On by default.
enum tl_status tl_options_set_verify_reads(struct tl_options *options, bool verify);

// Declares that a setting of a quantizer or of an adapter does not change the weights. Dequantizing and
// merging refuse each setting that they do not know, by the name to give here. Call it once for each.
enum tl_status tl_options_vouch_for(struct tl_options *options, const char *setting);

// Replaces the default of the limit with this name, such as "expansion".
enum tl_status tl_options_set_limit(struct tl_options *options, const char *name, uint64_t value);

// Calls `callback` every few megabytes of a read, from any thread and from several at once. If it returns
// false, the read ends with TL_CANCELLED. `context` may be NULL, and must outlive the last read.
enum tl_status tl_options_set_progress(struct tl_options *options,
                                       bool (*callback)(void *context, uint64_t done, uint64_t total),
                                       void *context);

// Writes a tensor's elements into `buffer`, row-major and little-endian. `len` must be its byte length.
enum tl_status tl_tensor_read(const struct tl_tensor *tensor, void *buffer, size_t len);

// As tl_tensor_read for many tensors at once, which keeps all cores, the disk or the network busy. The
// buffers must not overlap.
enum tl_status tl_read(const struct tl_target *targets, size_t count);

// Passes the tensors to `callback` piece by piece, on this thread, while later pieces are being read into
// at most 64 MiB of buffers. Tensors come in the order in which they lie in their files, and each one's
// pieces together and in order. If the callback returns false, the stream ends with TL_CANCELLED. `context`
// may be NULL.
enum tl_status tl_stream(const struct tl_tensor *const *tensors,
                         size_t count,
                         bool (*callback)(void *context, const struct tl_chunk *chunk),
                         void *context);

// The message of this thread's last failure, in UTF-8. Never NULL, and valid until its next failure.
const char *tl_last_error(void);

// Frees a tensor. Its views, and DLPack tensors made from it, stay valid.
void tl_tensor_free(struct tl_tensor *tensor);

// Its name, in UTF-8.
struct tl_text tl_tensor_name(const struct tl_tensor *tensor);

// The type of its elements, by PyTorch's name, such as "bfloat16". Always valid.
const char *tl_tensor_dtype(const struct tl_tensor *tensor);

// The number of axes.
size_t tl_tensor_rank(const struct tl_tensor *tensor);

// The length of each axis. Valid while the tensor lives.
const size_t *tl_tensor_shape(const struct tl_tensor *tensor);

// The size of its elements together, which is that of a buffer for it.
size_t tl_tensor_byte_len(const struct tl_tensor *tensor);

// False for a tensor of PyTorch's `meta` device, which cannot be read.
bool tl_tensor_has_data(const struct tl_tensor *tensor);

// How it is quantized, such as "Q4_K". Empty for a plain tensor.
struct tl_text tl_tensor_scheme(const struct tl_tensor *tensor);

// The part whose index along `axis` is at least `start` and less than `end`.
enum tl_status tl_tensor_narrow(const struct tl_tensor *tensor,
                                size_t axis,
                                size_t start,
                                size_t end,
                                struct tl_tensor **out);

// The same values in the type with this name, rounded as PyTorch rounds them. The codes of a quantized tensor do
// not become floats: call tl_tensor_dequantize or tl_tensor_codes first.
enum tl_status tl_tensor_cast(const struct tl_tensor *tensor,
                              const char *dtype,
                              struct tl_tensor **out);

// The real values of a quantized tensor, as float32. Any other tensor stays as it is.
enum tl_status tl_tensor_dequantize(const struct tl_tensor *tensor, struct tl_tensor **out);

// The stored numbers of a quantized tensor as a plain one, for a runtime that applies the scales itself. Any other
// tensor stays as it is.
enum tl_status tl_tensor_codes(const struct tl_tensor *tensor,
                               struct tl_tensor **out);

// Opens a file, a folder or a URL, whose format is told by its contents. Reads no tensor data. `options` may
// be NULL. On Windows, `path` is UTF-8.
enum tl_status tl_open(const char *path, const struct tl_options *options, struct tl_weights **out);

// Opens the contents of a file without copying them. They must stay unchanged until `release` is called,
// which happens once, on any thread: when the last handle that uses them is freed, or when opening fails.
// `release`, `context` and `options` may be NULL.
enum tl_status tl_open_bytes(const void *data,
                             size_t len,
                             void (*release)(void *context),
                             void *context,
                             const struct tl_options *options,
                             struct tl_weights **out);

// Frees weights. Their tensors stay valid.
void tl_weights_free(struct tl_weights *weights);

// What the input turned out to be, such as "safetensors". Valid while the weights live.
const char *tl_weights_format(const struct tl_weights *weights);

// The number of tensors.
size_t tl_weights_count(const struct tl_weights *weights);

// The tensor at `index`, in file order.
enum tl_status tl_weights_tensor_at(const struct tl_weights *weights, size_t index, struct tl_tensor **out);

// The tensor with this name. If there is none, the message suggests near names.
enum tl_status tl_weights_tensor(const struct tl_weights *weights, const char *name, struct tl_tensor **out);

// The model's weights within a training checkpoint, under the names of PyTorch's `state_dict()`. Its notices name
// what is left out. One rank's file of a split checkpoint is refused.
enum tl_status tl_weights_state_dict(const struct tl_weights *weights,
                                     struct tl_weights **out);

// What lies under `prefix`, named without it.
enum tl_status tl_weights_subtree(const struct tl_weights *weights,
                                  const char *prefix,
                                  struct tl_weights **out);

// The same model with each quantized layer as one lazy float32 weight.
enum tl_status tl_weights_dequantize(const struct tl_weights *weights, struct tl_weights **out);

// The same model with its floats in the type with this name. Codes and scales of quantized layers keep theirs, and
// so does what the architecture keeps in float32.
enum tl_status tl_weights_cast(const struct tl_weights *weights,
                               const char *dtype,
                               struct tl_weights **out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSOR_LOADER_H */
