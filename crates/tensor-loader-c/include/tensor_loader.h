// tensor-loader: opens model weights in any format, and executes nothing in them.
//
// - A function that can fail returns a tl_status. Unless that is TL_OK, tl_last_error() says why, and a
//   handle that it was to give is NULL.
// - Free each handle with its own function, in any order: a tensor keeps its file open. Freeing NULL is fine.
// - Weights and tensors never change, so several threads may use them at once.
// - A pointer may be NULL only where that is said. NULL elsewhere gives TL_INVALID_ARGUMENT, or zero from a
//   function without a status. Any other pointer must be valid for what its type and length say.
// - Strings are UTF-8, except paths outside Windows. A number that an enum lacks gives TL_INVALID_ARGUMENT.
// - A callback must return: neither longjmp nor an exception may leave it. It may call this library. A name that it
//   is given is followed by a zero, and valid until it returns.
// - A callback that returns a tl_status fails with `return tl_fail(status, message)`. The call that it served then
//   ends with that status and message.

#ifndef TENSOR_LOADER_H
#define TENSOR_LOADER_H

// Generated from the crate's source by `UPDATE_SNAPSHOT=1 cargo test -p tensor-loader-c`.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// From <dlpack/dlpack.h>, version 1.0 or later.
struct DLManagedTensorVersioned;

// The version of this header. tl_version gives that of the library.
#define TL_VERSION_MAJOR 0
#define TL_VERSION_MINOR 1
#define TL_VERSION_PATCH 0
#define TL_VERSION_STRING "0.1.0"
#define TL_VERSION_NUMBER (TL_VERSION_MAJOR * 1000000 + TL_VERSION_MINOR * 1000 + TL_VERSION_PATCH)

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
  // The target of a save exists, and overwriting was not asked for.
  TL_ALREADY_EXISTS = 16,
  // The tensor's bytes do not lie in the input in the way that was asked for. Read it instead.
  TL_NOT_IN_PLACE = 17,
} tl_status;

// What a tensor is to a layer.
typedef enum tl_role {
  // Its codes, packed as they are stored. Every layer has them.
  TL_ROLE_CODES = 0,
  // The scale of each group, as it is stored. If its type is an integer, it may be a code itself, as in the double
  // quantization of bitsandbytes, whose tables tl_layer_stored_at gives. Blocks of GGUF hold their own.
  TL_ROLE_SCALES = 1,
  // The zero point of each group, packed as it is stored, unless the scheme fixes it.
  TL_ROLE_ZERO_POINTS = 2,
  // What MLX adds to each group after scaling.
  TL_ROLE_BIASES = 3,
  // The group of each input, where groups are scattered.
  TL_ROLE_GROUP_INDEX = 4,
  // The second scale of NVFP4, for the whole layer or for each expert.
  TL_ROLE_GLOBAL_SCALE = 5,
} tl_role;

// The type of a tensor's elements, under PyTorch's name. A value never changes; later versions may add some.
typedef enum tl_type {
  TL_TYPE_NONE = 0,
  TL_TYPE_BOOL = 1,
  TL_TYPE_UINT8 = 2,
  TL_TYPE_UINT16 = 3,
  TL_TYPE_UINT32 = 4,
  TL_TYPE_UINT64 = 5,
  TL_TYPE_INT8 = 6,
  TL_TYPE_INT16 = 7,
  TL_TYPE_INT32 = 8,
  TL_TYPE_INT64 = 9,
  TL_TYPE_FLOAT16 = 10,
  TL_TYPE_BFLOAT16 = 11,
  TL_TYPE_FLOAT32 = 12,
  TL_TYPE_FLOAT64 = 13,
  TL_TYPE_COMPLEX32 = 14,
  TL_TYPE_BCOMPLEX32 = 15,
  TL_TYPE_COMPLEX64 = 16,
  TL_TYPE_COMPLEX128 = 17,
  TL_TYPE_FLOAT8_E4M3FN = 18,
  TL_TYPE_FLOAT8_E5M2 = 19,
  TL_TYPE_FLOAT8_E4M3FNUZ = 20,
  TL_TYPE_FLOAT8_E5M2FNUZ = 21,
  TL_TYPE_FLOAT8_E8M0FNU = 22,
  TL_TYPE_FLOAT8_E5M3FNU = 23,
  TL_TYPE_FLOAT4_E2M1FN_X2 = 24,
  TL_TYPE_BITS8 = 25,
  TL_TYPE_BITS16 = 26,
  TL_TYPE_BITS1X8 = 27,
  TL_TYPE_BITS2X4 = 28,
  TL_TYPE_BITS4X2 = 29,
} tl_type;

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

// A format that can be written.
typedef enum tl_format {
  // ".safetensors".
  TL_FORMAT_SAFETENSORS = 1,
  // ".pt", ".pth", ".bin" and ".ckpt".
  TL_FORMAT_PYTORCH = 2,
  // ".npz".
  TL_FORMAT_NPZ = 3,
  // ".npy": one tensor, without its name.
  TL_FORMAT_NPY = 4,
  // ".gguf". A model's folder becomes a model that llama.cpp runs.
  TL_FORMAT_GGUF = 5,
} tl_format;

// A way to name and arrange the tensors of a model.
typedef enum tl_layout {
  // As `state_dict()` in transformers 5: experts are stacked, and tied tensors come under each name.
  TL_LAYOUT_TRANSFORMERS = 1,
  // As `save_pretrained` writes it, and as most programs expect it.
  TL_LAYOUT_HUB = 2,
  // As llama.cpp runs it, with the settings and the tokenizer as metadata.
  TL_LAYOUT_LLAMA_CPP = 3,
} tl_layout;

// A type of blocks in GGUF. Each value but the first is that of `enum ggml_type`.
typedef enum tl_block_type {
  TL_BLOCK_NONE = -1,
  TL_BLOCK_Q4_0 = 2,
  TL_BLOCK_Q4_1 = 3,
  TL_BLOCK_Q5_0 = 6,
  TL_BLOCK_Q5_1 = 7,
  TL_BLOCK_Q8_0 = 8,
  TL_BLOCK_Q8_1 = 9,
  TL_BLOCK_Q2_K = 10,
  TL_BLOCK_Q3_K = 11,
  TL_BLOCK_Q4_K = 12,
  TL_BLOCK_Q5_K = 13,
  TL_BLOCK_Q6_K = 14,
  TL_BLOCK_Q8_K = 15,
  TL_BLOCK_IQ2_XXS = 16,
  TL_BLOCK_IQ2_XS = 17,
  TL_BLOCK_IQ3_XXS = 18,
  TL_BLOCK_IQ1_S = 19,
  TL_BLOCK_IQ4_NL = 20,
  TL_BLOCK_IQ3_S = 21,
  TL_BLOCK_IQ2_S = 22,
  TL_BLOCK_IQ4_XS = 23,
  TL_BLOCK_IQ1_M = 29,
  TL_BLOCK_TQ1_0 = 34,
  TL_BLOCK_TQ2_0 = 35,
  TL_BLOCK_MXFP4 = 39,
  TL_BLOCK_NVFP4 = 40,
  TL_BLOCK_Q1_0 = 41,
  TL_BLOCK_Q2_0 = 42,
} tl_block_type;

// A quantized weight, with the tensors that it is stored as.
typedef struct tl_layer tl_layer;

// What lies in a folder of a store. Valid until the callback that was given it returns.
typedef struct tl_listing tl_listing;

// How to open weights, and how their tensors are read. It may be freed once they are open.
typedef struct tl_options tl_options;

// What to quantize to.
typedef struct tl_quantizer tl_quantizer;

// How one call reads. What is not set here comes from the tl_options of its tensors.
typedef struct tl_read_options tl_read_options;

// How to save a model.
typedef struct tl_save_options tl_save_options;

// What a save has done.
typedef struct tl_saved tl_saved;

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

// What describes a layer, valid while it lives.
typedef struct tl_layer_info {
  // Its name among the dequantized weights.
  struct tl_text name;
  // How its parts are packed, such as "Q4_K" or "gptq int4".
  struct tl_text scheme;
  // The width that a code is stored in. For a type of GGUF it is the number in its name.
  size_t bits;
  // The shape of its real values.
  const size_t *shape;
  // The number of their axes.
  size_t rank;
  // The shape of the values that share a scale: {1, 128} for groups of 128 inputs.
  const size_t *group;
  // The number of its axes.
  size_t group_rank;
  // The number of tensors that tl_layer_stored_at gives.
  size_t stored_count;
  // The size of all its parts together.
  uint64_t byte_len;
} tl_layer_info;

// An adapter or a checkpoint, and how much it counts in a merge.
typedef struct tl_weighted {
  // What is merged in.
  const struct tl_weights *weights;
  // 1 is as much as an adapter was trained for, or as the base counts in a mean.
  double factor;
} tl_weighted;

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

// A tensor's bytes as they are stored, valid while the tensor lives.
typedef struct tl_stored {
  // Its first element, at any alignment.
  const void *data;
  // The bytes from there to the end of its last.
  size_t len;
  // The stride of each axis, in elements.
  const size_t *strides;
  // Whether each number has its most significant byte first.
  bool is_big_endian;
  // Whether the values are the complex conjugates of what is stored.
  bool is_conjugated;
  // Whether the values are the negatives of what is stored.
  bool is_negated;
} tl_stored;

// The part of a file that holds a tensor's elements, row-major and little-endian.
typedef struct tl_location {
  // The file, which for a folder is one of its shards. Valid while the tensor lives. In a store or at a URL it
  // is what messages call the file. NULL after tl_open_bytes and tl_open_source.
  const char *path;
  // Where the part begins.
  uint64_t offset;
  // The tensor's byte length.
  uint64_t len;
} tl_location;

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
  // Where the piece begins within the tensor's bytes, or SIZE_MAX if a 32-bit machine cannot count that far.
  size_t offset;
  // Its bytes.
  const void *data;
  // Their number.
  size_t len;
  // As `offset`, and exact on every machine.
  uint64_t offset_u64;
} tl_chunk;

// Memory of the caller's that a stream goes through, such as pinned memory.
typedef struct tl_buffer {
  // At any alignment.
  void *data;
  // At least 1 KiB. A few megabytes are best.
  size_t len;
} tl_buffer;

// Bytes that a source is asked for. Never empty, and never past its end.
typedef struct tl_range {
  // Where they begin in the source.
  uint64_t offset;
  // Where they go.
  void *buffer;
  // Their number.
  size_t len;
} tl_range;

// What one call of a source must read, valid until it returns.
typedef struct tl_request {
  // They may be fetched side by side.
  const struct tl_range *ranges;
  // Their number.
  size_t count;
  // Private.
  const void *stop;
} tl_request;

// One file's bytes, read by range. Set the fields that you do not need to zero.
typedef struct tl_source {
  // Is passed to the callbacks.
  void *context;
  // The number of bytes, which must not change.
  uint64_t len;
  // Fills every range, or fails. It is called on any thread, and on several at once. After a failure, the next
  // read of a tensor asks again.
  enum tl_status (*read)(void *context, const struct tl_request *request);
  // Is called once, on any thread: when the last handle that uses the source is freed, or when the call that
  // was given it fails. May be NULL.
  void (*release)(void *context);
  // How many requests of a few megabytes must be in flight to reach full speed. 0 means 1.
  size_t concurrency;
  // Ranges with at most this many bytes between them are cheaper to read as one. 0 means 4 KiB.
  size_t join_gap;
} tl_source;

// Files by path, such as a bucket or an application's assets. Paths are relative, with "/" between names, and the
// root's is empty. The callbacks are called on any thread, and on several at once. Set the fields that you do not
// need to zero.
typedef struct tl_store {
  // Is passed to the callbacks.
  void *context;
  // Fills in `source`, which is all zero, for the file at `path`. TL_NO_SUCH_FILE says that there is none, also
  // for a folder. After a failure the source is not released.
  enum tl_status (*open)(void *context, const char *path, struct tl_source *source);
  // Adds what lies directly in `folder` to `listing`, in any order. If it is NULL or gives TL_UNSUPPORTED, the
  // usual names of a model's files are tried.
  enum tl_status (*list)(void *context, const char *folder, struct tl_listing *listing);
  // As a source's, and after all of the store's sources were released. May be NULL.
  void (*release)(void *context);
  // What messages put in front of each path, such as "assets/". It is copied, and may be NULL.
  const char *label;
  // How many files are worth opening side by side. 0 means 1.
  size_t concurrency;
} tl_store;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Says why a callback fails, and gives `status` back for it to return. Call it on the callback's own thread.
// `message` is copied, and may be NULL.
enum tl_status tl_fail(enum tl_status status, const char *message);

// Gives a row-major DLPack tensor on the CPU, which its new owner frees by its `deleter`.
//
// With `writable`, it has memory of its own. Without, it is the file's own bytes where their layout allows,
// and then carries DLPACK_FLAG_BITMASK_READ_ONLY: writing to those crashes.
enum tl_status tl_tensor_to_dlpack(const struct tl_tensor *tensor,
                                   bool writable,
                                   struct DLManagedTensorVersioned **out);

// The number of layers that tl_weights_dequantize replaces. This reads the settings and small parts, but no codes,
// and fails for a scheme that is not understood.
enum tl_status tl_weights_layer_count(const struct tl_weights *weights,
                                      size_t *count);

// The quantized layer at `index`, in the order of their codes.
enum tl_status tl_weights_layer_at(const struct tl_weights *weights, size_t index, struct tl_layer **out);

// Frees a layer. Its tensors stay valid.
void tl_layer_free(struct tl_layer *layer);

// Its name, scheme and shapes.
enum tl_status tl_layer_describe(const struct tl_layer *layer, struct tl_layer_info *out);

// The tensor that has this role. If the layer needs none, that is TL_OK and NULL.
enum tl_status tl_layer_part(const struct tl_layer *layer, enum tl_role role, struct tl_tensor **out);

// The one at `index` of the model's tensors that it is made of, with or without a role. The first holds the codes.
enum tl_status tl_layer_stored_at(const struct tl_layer *layer,
                                  size_t index,
                                  struct tl_tensor **out);

// Its real values, as a lazy float32 tensor.
enum tl_status tl_layer_dequantize(const struct tl_layer *layer, struct tl_tensor **out);

// The layer of the values whose index along `axis` is at least `start` and less than `end`, still packed: the
// share of one rank. It may not cut a group, a block or a word. Where no slice can stay packed, as in the 4 bits of
// bitsandbytes, narrow what tl_layer_dequantize gives.
enum tl_status tl_layer_narrow(const struct tl_layer *layer,
                               size_t axis,
                               size_t start,
                               size_t end,
                               struct tl_layer **out);

// The same model with a LoRA or DoRA adapter merged in, lazily. `adapter` is a folder of PEFT or MLX, or a file of
// diffusers, kohya or llama.cpp.
enum tl_status tl_weights_with_lora(const struct tl_weights *weights,
                                    const struct tl_weights *adapter,
                                    struct tl_weights **out);

// The weighted mean of `base` and the checkpoints, with the adapters then added in order. It is lazy, computed in
// float32, and rounded once: to the type `to`, or with TL_TYPE_NONE to the one that each tensor has in the base.
enum tl_status tl_weights_merge(const struct tl_weights *base,
                                const struct tl_weighted *checkpoints,
                                size_t checkpoint_count,
                                const struct tl_weighted *adapters,
                                size_t adapter_count,
                                enum tl_type to,
                                struct tl_weights **out);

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

// Whether large reads of a file that is not in the system's cache go past that cache. On by default. Turn it
// off to leave the cache filled for the next process.
enum tl_status tl_options_set_direct_io(struct tl_options *options, bool direct);

// Once 64 MiB of inflated data is held in memory, puts more into unnamed files in this folder.
enum tl_status tl_options_set_scratch_folder(struct tl_options *options, const char *folder);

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

// Points to the bytes that tl_tensor_read would give, where they lie in the mapped file or the caller's memory.
// They may have any alignment, are valid while the tensor lives, and must not be written. TL_NOT_IN_PLACE if they
// would have to be converted or gathered. A storage that is deflated, or in a source, a store or at a URL, is
// first brought into memory whole, and kept there. No checksum is checked.
enum tl_status tl_tensor_borrow(const struct tl_tensor *tensor,
                                const void **data);

// As tl_tensor_borrow for any layout, for a runtime that handles strides itself. TL_NOT_IN_PLACE if the tensor is
// computed when it is read.
enum tl_status tl_tensor_stored(const struct tl_tensor *tensor,
                                struct tl_stored *out);

// Where the bytes that tl_tensor_read would give lie in its file, for a runtime that maps or transfers them itself.
// TL_NOT_IN_PLACE if tl_tensor_borrow gives that, or if they are compressed or encoded as text.
enum tl_status tl_tensor_location(const struct tl_tensor *tensor,
                                  struct tl_location *out);

// Writes into `firsts`, for each tensor, the position of the first one that it is tied to, or else its own.
// Tied tensors are the same view of the same bytes, also after the same steps on each: load one of them.
enum tl_status tl_ties(const struct tl_tensor *const *tensors, size_t count, size_t *firsts);

// As tl_ties, for all tensors in the order of tl_weights_tensor_at. `count` must be their number.
enum tl_status tl_weights_ties(const struct tl_weights *weights, size_t *firsts, size_t count);

// The quantizer with this name: a mixture of llama.cpp such as "Q4_K_M", which is saved as GGUF, or a scheme of
// compressed-tensors such as "int4", which is saved as a folder. If there is none, the message lists the names.
enum tl_status tl_quantizer_new(const char *name,
                                struct tl_quantizer **out);

// Frees a quantizer. What it has quantized stays valid.
void tl_quantizer_free(struct tl_quantizer *quantizer);

// Gives another type, such as "Q8_0" or "int8", or else "keep", to the weights for whose names `matches` is true.
// The first rule that matches decides, and each must decide for some weight. `matches` is called during
// tl_weights_quantize, in a mixture with llama.cpp's names. `context` may be NULL.
enum tl_status tl_quantizer_add_rule(struct tl_quantizer *quantizer,
                                     const char *type_name,
                                     bool (*matches)(void *context, struct tl_text name),
                                     void *context);

// Weighs the errors of a mixture by the importance matrix in this file, as llama-imatrix writes it.
enum tl_status tl_quantizer_set_importance(struct tl_quantizer *quantizer, const char *path);

// The same model with its weights quantized, lazily, and settings that say so.
enum tl_status tl_weights_quantize(const struct tl_weights *weights,
                                   const struct tl_quantizer *quantizer,
                                   struct tl_weights **out);

// What tl_weights_quantize has cost: the bits per weight of the whole model, and the norm of the error over that of
// the weights. The error is summed as the codes are read or saved, and is NaN before that.
enum tl_status tl_weights_quantization_cost(const struct tl_weights *weights,
                                            double *bits_per_weight,
                                            double *relative_error);

// Its values as codes, for a runtime that quantizes as it loads. A mixture gives the blocks of its main type. A
// scheme gives codes whose scales are their parts; read the codes first. The quantizer may have no rules.
enum tl_status tl_tensor_quantize(const struct tl_tensor *tensor,
                                  const struct tl_quantizer *quantizer,
                                  struct tl_tensor **out);

// Writes a tensor's elements into `buffer`, row-major and little-endian. `len` must be its byte length.
enum tl_status tl_tensor_read(const struct tl_tensor *tensor, void *buffer, size_t len);

// As tl_tensor_read for many tensors at once, which keeps all cores, the disk or the network busy. The
// buffers must not overlap.
enum tl_status tl_read(const struct tl_target *targets, size_t count);

// As tl_read, with settings for this call. `options` may be NULL.
enum tl_status tl_read_with(const struct tl_target *targets,
                            size_t count,
                            const struct tl_read_options *options);

// Passes the tensors to `callback` piece by piece, on this thread, while later pieces are being read into
// at most 64 MiB of buffers. Tensors come in the order in which they lie in their files, and each one's
// pieces together and in order. If the callback returns false, the stream ends with TL_CANCELLED. `context`
// may be NULL.
enum tl_status tl_stream(const struct tl_tensor *const *tensors,
                         size_t count,
                         bool (*callback)(void *context, const struct tl_chunk *chunk),
                         void *context);

// As tl_stream, through the caller's buffers: each chunk lies in one of them, and may be overwritten as soon as
// the callback returns, so wait there for an asynchronous copy. They must not overlap. With a `buffer_count` of
// 0, the library has its own. Any status but TL_OK from the callback ends the stream with that status, such as
// TL_CANCELLED to stop. `options` and `context` may be NULL.
enum tl_status tl_stream_through(const struct tl_tensor *const *tensors,
                                 size_t count,
                                 const struct tl_buffer *buffers,
                                 size_t buffer_count,
                                 const struct tl_read_options *options,
                                 enum tl_status (*callback)(void *context, const struct tl_chunk *chunk),
                                 void *context);

// Asks the system to start reading a tensor from the disk, and returns without waiting for it.
enum tl_status tl_tensor_prefetch(const struct tl_tensor *tensor);

// The default settings.
struct tl_read_options *tl_read_options_new(void);

// Frees options.
void tl_read_options_free(struct tl_read_options *options);

// As tl_options_set_threads.
enum tl_status tl_read_options_set_threads(struct tl_read_options *options, size_t threads);

// As tl_options_set_direct_io.
enum tl_status tl_read_options_set_direct_io(struct tl_read_options *options, bool direct);

// The most that the library's own buffers of a stream take together. 64 MiB by default.
enum tl_status tl_read_options_set_buffer_bytes(struct tl_read_options *options, size_t bytes);

// The most that is asked of a disk or a source at a time. 128 MiB by default.
enum tl_status tl_read_options_set_in_flight_bytes(struct tl_read_options *options, size_t bytes);

// Whether a stream gives the tensors in the caller's order, and not in that of their files. Off by default.
enum tl_status tl_read_options_set_keep_order(struct tl_read_options *options, bool keep);

// As tl_options_set_progress. The total is that of the whole call.
enum tl_status tl_read_options_set_progress(struct tl_read_options *options,
                                            bool (*callback)(void *context, uint64_t done, uint64_t total),
                                            void *context);

// Writes the model to a file, in the format of its extension, or to a folder that transformers or vLLM load as it
// is, if `path` ends in "/". `path` may be a bucket's URL. What the target cannot hold is refused before the first
// byte, and after any failure the old files are whole. `options` and `saved` may be NULL.
enum tl_status tl_save(const struct tl_weights *weights,
                       const char *path,
                       const struct tl_save_options *options,
                       struct tl_saved **saved);

// As tl_save, for a whole CTranslate2 model in another mode, such as "int8_float16". Of the options, only
// overwriting and progress may be set.
enum tl_status tl_save_ctranslate2(const struct tl_weights *weights,
                                   const char *path,
                                   const char *mode,
                                   const struct tl_save_options *options,
                                   struct tl_saved **saved);

// As tl_save, for one file whose bytes are passed to `write` in order, on this thread. `options` must choose a
// format. `context` and `saved` may be NULL.
enum tl_status tl_save_stream(const struct tl_weights *weights,
                              enum tl_status (*write)(void *context, const void *data, size_t len),
                              void *context,
                              const struct tl_save_options *options,
                              struct tl_saved **saved);

// Frees what a save has told.
void tl_saved_free(struct tl_saved *saved);

// The number of files that were written, which is 0 for a stream.
size_t tl_saved_file_count(const struct tl_saved *saved);

// The path of the file at `index`, valid while `saved` lives. NULL if there is none.
const char *tl_saved_file_at(const struct tl_saved *saved, size_t index);

// The number of notices: those of the model, and how the target differs from it.
size_t tl_saved_notice_count(const struct tl_saved *saved);

// As tl_weights_notice_at.
enum tl_status tl_saved_notice_at(const struct tl_saved *saved,
                                  size_t index,
                                  struct tl_text *text,
                                  bool *is_routine);

// The default settings.
struct tl_save_options *tl_save_options_new(void);

// Frees options.
void tl_save_options_free(struct tl_save_options *options);

// Whether to replace what is at the target, with its shards and their index. Off by default.
enum tl_status tl_save_options_set_overwrite(struct tl_save_options *options, bool overwrite);

// Whether to deflate an npz. Saving refuses it for the other formats.
enum tl_status tl_save_options_set_compress(struct tl_save_options *options, bool compress);

// Splits the tensors into files of at most this many bytes of data, named as transformers names them.
enum tl_status tl_save_options_set_max_shard_size(struct tl_save_options *options, uint64_t bytes);

// Whether to write the bare codes of quantized tensors whose scales the target would lack. By default that
// is refused.
enum tl_status tl_save_options_set_keep_integers(struct tl_save_options *options, bool keep);

// Whether to leave out skipped entries, tensors without data, and those of a type that the format lacks. By
// default each is refused.
enum tl_status tl_save_options_set_skip_unsupported(struct tl_save_options *options, bool skip);

// As tl_options_set_threads.
enum tl_status tl_save_options_set_threads(struct tl_save_options *options, size_t threads);

// As tl_options_set_progress. A save that is cancelled leaves the old files whole, and nothing new.
enum tl_status tl_save_options_set_progress(struct tl_save_options *options,
                                            bool (*callback)(void *context, uint64_t done, uint64_t total),
                                            void *context);

// Chooses the format, in place of the extension.
enum tl_status tl_save_options_set_format(struct tl_save_options *options, enum tl_format format);

// Adds a string to the metadata, or replaces the value of this name.
enum tl_status tl_save_options_set_metadata(struct tl_save_options *options,
                                            const char *name,
                                            const char *value);

// Whether the call that this request serves was cancelled or has failed. A source that can stall should ask
// every tenth of a second or so, from any thread, and return TL_CANCELLED once it is true.
bool tl_request_is_stopped(const struct tl_request *request);

// Opens one file of the caller's, and fetches only headers to do so. The struct is copied. `options` may be NULL.
enum tl_status tl_open_source(const struct tl_source *source,
                              const struct tl_options *options,
                              struct tl_weights **out);

// A tensor whose row-major, little-endian bytes are fetched as it is read, such as those of a device. Saving it
// then needs only a few buffers.
enum tl_status tl_tensor_from_source(const char *name,
                                     enum tl_type of,
                                     const size_t *shape,
                                     size_t rank,
                                     const struct tl_source *source,
                                     struct tl_tensor **out);

// The message of this thread's last failure, in UTF-8. Never NULL, and valid until its next failure.
const char *tl_last_error(void);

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

// As tl_weights_cast, with the type as an enum.
enum tl_status tl_weights_cast_to(const struct tl_weights *weights, enum tl_type to, struct tl_weights **out);

// What tl_save writes into a folder: the state dict, and for a model of llama.cpp the layout of the Hub. Take it
// first to filter or rename by the names that the folder will have.
enum tl_status tl_weights_served(const struct tl_weights *weights,
                                 struct tl_weights **out);

// The same model in another layout. `config` is NULL for the model's own settings, or else the JSON that
// stands in for them, as a bare file needs.
enum tl_status tl_weights_in_layout(const struct tl_weights *weights,
                                    enum tl_layout layout,
                                    const char *config,
                                    struct tl_weights **out);

// The tensors and skipped entries for whose names `keeps` is true. It is called on this thread, before this call
// returns. Codes still dequantize without the tensors that held their scales. `context` may be NULL.
enum tl_status tl_weights_filter(const struct tl_weights *weights,
                                 bool (*keeps)(void *context, struct tl_text name),
                                 void *context,
                                 struct tl_weights **out);

// As tl_weights_filter, for the metadata. A GGUF model keeps all of its own.
enum tl_status tl_weights_filter_metadata(const struct tl_weights *weights,
                                          bool (*keeps)(void *context, struct tl_text name),
                                          void *context,
                                          struct tl_weights **out);

// As tl_weights_filter, for the side files.
enum tl_status tl_weights_filter_files(const struct tl_weights *weights,
                                       bool (*keeps)(void *context, struct tl_text name),
                                       void *context,
                                       struct tl_weights **out);

// The same model under the names that `rename` gives; ties, quantized layers and settings follow. It is called
// on this thread, before this call returns. It gives NULL to keep a name, or a string that lasts until it is
// called again or this call ends, which may point into `name`. `context` may be NULL.
enum tl_status tl_weights_rename(const struct tl_weights *weights,
                                 const char *(*rename)(void *context, struct tl_text name),
                                 void *context,
                                 struct tl_weights **out);

// A model of loose tensors, without settings or side files.
enum tl_status tl_weights_from_tensors(const struct tl_tensor *const *tensors,
                                       size_t count,
                                       struct tl_weights **out);

// The same model with each tensor in the place of its namesake, or else added. The settings stay as they are.
enum tl_status tl_weights_with_tensors(const struct tl_weights *weights,
                                       const struct tl_tensor *const *tensors,
                                       size_t count,
                                       struct tl_weights **out);

// Adds a file of `size` bytes. Its name has no folder in it, and is copied.
enum tl_status tl_listing_add_file(struct tl_listing *listing, const char *name, uint64_t size);

// Adds a subfolder, other than "." and "..".
enum tl_status tl_listing_add_folder(struct tl_listing *listing, const char *name);

// Opens a file or a folder of the caller's store, and fetches only headers to do so. A path that is empty or ends
// in "/" is a folder; any other is tried as a file first. The struct is copied. `options` may be NULL.
enum tl_status tl_open_store(const struct tl_store *store,
                             const char *path,
                             const struct tl_options *options,
                             struct tl_weights **out);

// Frees a tensor. Its views, and DLPack tensors made from it, stay valid.
void tl_tensor_free(struct tl_tensor *tensor);

// Its name, in UTF-8.
struct tl_text tl_tensor_name(const struct tl_tensor *tensor);

// The type of its elements, by PyTorch's name, such as "bfloat16". Always valid.
const char *tl_tensor_dtype(const struct tl_tensor *tensor);

// The same as an enum. A quantized tensor has the type of its codes.
enum tl_type tl_tensor_type(const struct tl_tensor *tensor);

// The number of axes.
size_t tl_tensor_rank(const struct tl_tensor *tensor);

// The length of each axis. Valid while the tensor lives.
const size_t *tl_tensor_shape(const struct tl_tensor *tensor);

// The size of its elements together, which is that of a buffer for it. SIZE_MAX if a 32-bit machine cannot count it.
size_t tl_tensor_byte_len(const struct tl_tensor *tensor);

// As tl_tensor_byte_len, and exact on every machine.
uint64_t tl_tensor_byte_len_u64(const struct tl_tensor *tensor);

// False for a tensor of PyTorch's `meta` device, which cannot be read.
bool tl_tensor_has_data(const struct tl_tensor *tensor);

// How it is quantized, such as "Q4_K". Empty for a plain tensor.
struct tl_text tl_tensor_scheme(const struct tl_tensor *tensor);

// Its type in ggml, if its bytes are blocks of GGUF. Its own type is then TL_TYPE_UINT8, and its last axis
// counts bytes.
enum tl_block_type tl_tensor_block_type(const struct tl_tensor *tensor);

// Whether its bytes are blocks of a big-endian GGUF file, whose scales ggml's kernels would misread.
bool tl_tensor_has_big_endian_blocks(const struct tl_tensor *tensor);

// The number of arrays that a sparse tensor is stored as, or of those that the codes of a quantized one need.
size_t tl_tensor_part_count(const struct tl_tensor *tensor);

// The one of those at `index`. The end of its name says what it is, such as "indices" or "scale".
enum tl_status tl_tensor_part_at(const struct tl_tensor *tensor, size_t index, struct tl_tensor **out);

// A tensor over row-major, little-endian bytes of the caller's, without a copy. They are lent as to
// tl_open_bytes, and `len` must fit the type and the shape.
enum tl_status tl_tensor_from_bytes(const char *name,
                                    enum tl_type of,
                                    const size_t *shape,
                                    size_t rank,
                                    const void *data,
                                    size_t len,
                                    void (*release)(void *context),
                                    void *context,
                                    struct tl_tensor **out);

// PyTorch's name of a type, such as "bfloat16". Always valid. NULL if there is no such type.
const char *tl_type_name(enum tl_type of);

// The bytes of one element. 0 if there is no such type.
size_t tl_type_size(enum tl_type of);

// The type with this name, which may be a short one such as "bf16".
enum tl_status tl_type_from_name(const char *name, enum tl_type *out);

// The library's version, such as "0.1.0". Always valid.
const char *tl_version(void);

// The same as one number, to compare with TL_VERSION_NUMBER.
uint32_t tl_version_number(void);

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

// As tl_tensor_cast, with the type as an enum.
enum tl_status tl_tensor_cast_to(const struct tl_tensor *tensor, enum tl_type to, struct tl_tensor **out);

// The same elements with two axes swapped.
enum tl_status tl_tensor_transpose(const struct tl_tensor *tensor,
                                   size_t first,
                                   size_t second,
                                   struct tl_tensor **out);

// The same elements with their axes in another order: axis `i` of the result is axis `axes[i]`.
enum tl_status tl_tensor_permute(const struct tl_tensor *tensor,
                                 const size_t *axes,
                                 size_t rank,
                                 struct tl_tensor **out);

// The same elements, in row-major order, under another shape.
enum tl_status tl_tensor_reshape(const struct tl_tensor *tensor,
                                 const size_t *shape,
                                 size_t rank,
                                 struct tl_tensor **out);

// The given positions along `axis`, in their order. Negative ones count from the end.
enum tl_status tl_tensor_take(const struct tl_tensor *tensor,
                              size_t axis,
                              const int64_t *positions,
                              size_t count,
                              struct tl_tensor **out);

// The same tensor under another name.
enum tl_status tl_tensor_with_name(const struct tl_tensor *tensor, const char *name, struct tl_tensor **out);

// The tensors one after the other along `axis`, under the name of the first. They may be of different files.
enum tl_status tl_tensor_concat(const struct tl_tensor *const *tensors,
                                size_t count,
                                size_t axis,
                                struct tl_tensor **out);

// The tensors side by side along a new axis at position `axis`, under the name of the first.
enum tl_status tl_tensor_stack(const struct tl_tensor *const *tensors,
                               size_t count,
                               size_t axis,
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

// The type of floats that its configuration names, which transformers means by "auto", or TL_TYPE_NONE.
enum tl_status tl_weights_declared_type(const struct tl_weights *weights, enum tl_type *out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSOR_LOADER_H */
