// Loads a model as float16 in the three ways that a runtime may want, and checks that they agree: streamed as
// to a device, read into an arena, and handed over as DLPack tensors.
//
//     upload PATH

#include <dlpack/dlpack.h>

#include <cstring>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

#include "tensor_loader.h"

namespace {

struct Free {
    void operator()(tl_weights *weights) const { tl_weights_free(weights); }
    void operator()(tl_tensor *tensor) const { tl_tensor_free(tensor); }
    void operator()(DLManagedTensorVersioned *tensor) const { tensor->deleter(tensor); }
};

template <class Handle> using Owned = std::unique_ptr<Handle, Free>;
using Buffers = std::vector<std::vector<char>>;

void check(tl_status status) {
    if (status != TL_OK) throw std::runtime_error(tl_last_error());
}

// Calls a function whose last parameter receives a new handle.
template <class Handle, class Function, class... Arguments>
Owned<Handle> make(Function function, Arguments... arguments) {
    Handle *handle;
    check(function(arguments..., &handle));
    return Owned<Handle>(handle);
}

// The tensors outlive the weights that they come from.
std::vector<Owned<tl_tensor>> open_as_float16(const char *path) {
    auto checkpoint = make<tl_weights>(tl_open, path, nullptr);
    auto model = make<tl_weights>(tl_weights_state_dict, checkpoint.get());
    auto real = make<tl_weights>(tl_weights_dequantize, model.get());
    auto narrow = make<tl_weights>(tl_weights_cast, real.get(), "float16");
    std::vector<Owned<tl_tensor>> tensors;
    for (size_t index = 0; index < tl_weights_count(narrow.get()); index++) {
        tensors.push_back(make<tl_tensor>(tl_weights_tensor_at, narrow.get(), index));
    }
    return tensors;
}

bool upload(void *device, const tl_chunk *chunk) noexcept {
    std::memcpy((*static_cast<Buffers *>(device))[chunk->index].data() + chunk->offset, chunk->data, chunk->len);
    return true;
}

void run(const char *path) {
    auto owned = open_as_float16(path);
    std::vector<const tl_tensor *> tensors;
    Buffers device;
    for (const auto &tensor : owned) {
        tensors.push_back(tensor.get());
        device.emplace_back(tl_tensor_byte_len(tensor.get()));
    }
    Buffers arena = device;

    check(tl_stream(tensors.data(), tensors.size(), upload, &device));

    std::vector<tl_target> targets;
    for (size_t index = 0; index < tensors.size(); index++) {
        targets.push_back({tensors[index], arena[index].data(), arena[index].size()});
    }
    check(tl_read(targets.data(), targets.size()));
    if (arena != device) throw std::runtime_error("reading and streaming differ");

    size_t bytes = 0;
    for (size_t index = 0; index < tensors.size(); index++) {
        auto shared = make<DLManagedTensorVersioned>(tl_tensor_to_dlpack, tensors[index], false);
        owned[index].reset();
        const DLTensor &view = shared->dl_tensor;
        size_t len = view.dtype.bits * view.dtype.lanes / 8;
        for (int axis = 0; axis < view.ndim; axis++) len *= view.shape[axis];
        const char *data = static_cast<const char *>(view.data);
        if (std::vector<char>(data, data + len) != arena[index]) throw std::runtime_error("DLPack differs");
        bytes += len;
    }
    std::cout << tensors.size() << " tensors, " << bytes << " bytes\n";
}

} // namespace

int main(int argc, char **argv) try {
    if (argc != 2) {
        std::cerr << "usage: upload PATH\n";
        return 2;
    }
    run(argv[1]);
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
