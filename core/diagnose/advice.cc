#include "core/diagnose/advice.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/ledger/text.h"

namespace memcreep {
namespace {

struct Rule {
  std::vector<Cause> causes;
  const char* frames;  // Alternatives, separated by |, to find in a library frame's function, file or module.
  const char* advice;
  std::optional<Role> role = std::nullopt;
  bool innermost_only = false;  // Tensor.tolist() makes Python objects, although libtorch is on its stack.
};

// The first rule that fits is used. Each cause ends with a rule that fits any stack.
const std::array kRules = {
    Rule{{Cause::kHeapLeak, Cause::kPythonObjects},
         "torch::profiler|at::RecordFunction|kineto|autograd::profiler|/autograd/profiler|/torch/profiler/",
         "A PyTorch profiler is on, and it keeps every event until it is switched off. Profile a few steps only, as "
         "with torch.profiler.schedule(), or remove it."},
    Rule{{Cause::kHeapLeak, Cause::kPythonObjects},
         "/matplotlib/",
         "pyplot keeps every figure until it is closed. Call plt.close(fig) after saving it."},
    Rule{{Cause::kHeapLeak, Cause::kPythonObjects},
         "/torchmetrics/",
         "A metric keeps its inputs until it is reset. Call metric.reset() at the end of each epoch."},
    Rule{{Cause::kHeapLeak, Cause::kPythonObjects},
         "/torch/_dynamo/|/torch/_inductor/|/jax/_src/compiler|/jax/_src/interpreters/|/polymorphic_function/",
         "Code is compiled again and again, and each result is cached. Keep input shapes fixed, and make the compiled "
         "function once, outside the loop."},
    Rule{{Cause::kHeapLeak},
         "dnnl_primitive|dnnl::impl::primitive|ideep::",
         "oneDNN caches a kernel for each input shape. Pad inputs to a few shapes, or lower "
         "ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY."},
    Rule{{Cause::kHeapLeak, Cause::kPythonObjects},
         "/torch/utils/data/_utils/worker.py",
         "The dataset keeps something for each sample, and every worker fills its own copy. Bound that cache, or set "
         "persistent_workers=False so that it goes with the epoch.",
         Role::kWorkers},
    Rule{
        {Cause::kHeapLeak},
        "libarrow",
        "These are Arrow buffers, from pyarrow's own allocator. Look for the tables, batches, readers or pandas frames "
        "that keep them. A slice keeps its whole buffer alive."},
    Rule{{Cause::kHeapLeak},
         "_polars_runtime|/polars/polars.",
         "These are Polars columns, from its own allocator. Look for the frames or series that keep them. A slice "
         "keeps its whole column alive."},
    Rule{{Cause::kHeapLeak},
         "ffi_call|libffi|_cffi_backend",
         "A C function returned this memory, and Python will never free it. Call the library's release function."},
    Rule{{Cause::kHeapLeak},
         "/copy.py|::clone::call|/torch/serialization.py",
         "A copy is kept each time. Keep only the latest or the best, or save them to disk."},
    Rule{{Cause::kHeapLeak},
         "/torch/nn/|torch::autograd::VariableType",
         "These tensors outlive their step. If a loss or an output is summed or stored, it keeps its whole autograd "
         "graph alive: keep loss.item() or a detached summary, validate under torch.no_grad(), and empty any list or "
         "hook that collects outputs."},
    Rule{{Cause::kHeapLeak},
         "libtorch|libc10|/numpy/|/pandas/|/PIL/|/cv2/",
         "These arrays are kept. Look for a list, a dict or a cache that collects them, and clear or bound it. A small "
         "slice keeps its whole array alive unless it is copied."},
    Rule{{Cause::kHeapLeak}, "", "Find what keeps these blocks, and free them or bound their number."},
    Rule{{Cause::kPythonObjects},
         "",
         "Clear or bound the list, dict or cache that collects these objects. If they are all needed, an array holds "
         "them in far less memory."},
    Rule{{Cause::kMappingLeak},
         "",
         "Unmap each buffer when it is done with, or reuse one. If they are pooled, check that the pool is ever hit."},
    Rule{{Cause::kThreadLeak},
         "/multiprocessing/pool.py|/concurrent/futures/",
         "A new pool is made each time and never shut down. Make one and reuse it, or use it in a with block."},
    Rule{{Cause::kThreadLeak}, "", "End and join each thread, or start them once and reuse them."},
    Rule{{Cause::kSharedMemory},
         "/torch/multiprocessing/reductions.py",
         "Batches from loader workers live in shared memory, and any view of one keeps all of it. Store "
         "x.clone() or a number instead."},
    Rule{{Cause::kSharedMemory},
         "/multiprocessing/shared_memory.py",
         "close() does not free a segment. Call unlink() once it is done with."},
    Rule{{Cause::kSharedMemory},
         "libcuda|libcudart|CachingHostAllocator",
         "This is pinned memory, which PyTorch caches by size. Keep batch shapes fixed, and do not store pinned "
         "tensors."},
    Rule{{Cause::kSharedMemory},
         "",
         "Unmap, close and unlink each segment when it is done with. A file in /dev/shm or another tmpfs is memory "
         "until it is deleted."},
    Rule{{Cause::kCopyOnWrite},
         "/numpy/|libtorch|libc10",
         "Workers write to this array, and each page that they write becomes their own copy. Copy a sample before "
         "changing it in place.",
         std::nullopt,
         true},
    Rule{
        {Cause::kCopyOnWrite},
        "",
        "Workers copy these pages just by reading the objects, since that writes their reference counts. Hold the data "
        "in a NumPy or Arrow array, not in Python lists, dicts or strings."},
    Rule{{Cause::kFragmentation},
         "",
         "Long-lived blocks pin pages among freed ones. Copy what you keep into a fresh or preallocated array, and let "
         "the large buffers go. Another allocator may help: compare with `memcreep run --allocator mimalloc`."},
    Rule{{Cause::kFileCache},
         "/lmdb/|liblmdb",
         "Nothing needs fixing: the kernel takes these pages back when memory is short. If they crowd out other work, "
         "open the database with readahead=False."},
    Rule{{Cause::kFileCache}, "", "Nothing needs fixing: the kernel takes these pages back when memory is short."},
    Rule{{Cause::kPeak},
         "",
         "The limit must cover this peak, in all processes together. To lower it, use fewer workers or a smaller "
         "prefetch_factor.",
         Role::kWorkers},
    Rule{{Cause::kPeak},
         "",
         "The limit must cover this peak, not the floor. To lower it, reduce results batch by batch instead of "
         "gathering them, or use smaller batches."},
    Rule{{Cause::kFilling},
         "",
         "It will stop at that size. If the job cannot afford it, make the buffer smaller, or give it a smaller type."},
    Rule{{Cause::kPlateau}, "", "A buffer or cache has filled up. Nothing needs fixing if the job fits at this level."},
    Rule{{Cause::kStep}, "", "It happened once. Nothing needs fixing if the job fits at this level."},
    Rule{{Cause::kOversubscription},
         "libopenblas|libscipy_openblas",
         "OpenBLAS started these threads. Set OPENBLAS_NUM_THREADS to the CPUs that each process may have."},
    Rule{{Cause::kOversubscription},
         "libmkl|mkl_blas|mkl_serv",
         "MKL started these OpenMP threads. Set MKL_NUM_THREADS and OMP_NUM_THREADS, or call torch.set_num_threads(), "
         "with the CPUs that each process may have."},
    Rule{{Cause::kOversubscription},
         "libgomp|libiomp|libomp",
         "OpenMP started these threads. Set OMP_NUM_THREADS, or call torch.set_num_threads(), with the CPUs that each "
         "process may have."},
    Rule{{Cause::kOversubscription},
         "",
         "Start fewer threads or workers: all the jobs on a machine together should keep about one busy for each CPU."},
};

bool Mentions(const Frame& frame, const std::vector<std::string>& needles) {
  return !frame.is_own && std::ranges::any_of(needles, [&](const std::string& needle) {
    // An installed Python function's name says too little, and the user's own native code may have no lines.
    return (!frame.is_python && frame.function.find(needle) != std::string::npos) ||
           frame.file.find(needle) != std::string::npos || frame.module.find(needle) != std::string::npos;
  });
}

// Only what the site called counts. A framework that called the site says nothing about what it allocated.
bool Fits(const Rule& rule, const Stack& stack, const Catalog& catalog) {
  const std::vector<std::string> needles = absl::StrSplit(rule.frames, '|');
  if (rule.innermost_only) return !stack.frames.empty() && Mentions(catalog.frames[stack.frames[0]], needles);
  const bool stops_at_site = stack.site && catalog.frames[*stack.site].is_own && !rule.role;
  const auto end = stops_at_site ? std::ranges::find(stack.frames, *stack.site) : stack.frames.end();
  return std::any_of(stack.frames.begin(), end,
                     [&](FrameIndex index) { return Mentions(catalog.frames[index], needles); });
}

}  // namespace

std::string Advise(const Finding& finding, const Catalog& catalog) {
  if (finding.is_in_arena) {
    return absl::StrCat(std::string(ledger::BaseName(finding.path)),
                        " has an allocator of its own that could not be sampled, so the line is not known. Look for "
                        "objects of that library that are kept.");
  }
  if (finding.cause == Cause::kMappingLeak && !finding.path.empty()) {
    return absl::StrCat("These pages of ", finding.path,
                        " are locked or belong to a driver, so the kernel cannot take them back. Unlock or unmap each "
                        "part when it is done with.");
  }
  constexpr size_t kStacksLookedAt = 3;
  const auto stacks = std::span(finding.stacks).first(std::min(finding.stacks.size(), kStacksLookedAt));
  const Rule& rule = *std::ranges::find_if(kRules, [&](const Rule& r) {
    return std::ranges::count(r.causes, finding.cause) != 0 && (!r.role || r.role == finding.role) &&
           (r.frames[0] == '\0' ||
            std::ranges::any_of(stacks, [&](const StackGain& s) { return Fits(r, catalog.stacks[s.stack], catalog); }));
  });
  std::string advice = rule.advice;
  if (finding.site && (finding.cause == Cause::kHeapLeak || finding.cause == Cause::kPythonObjects ||
                       finding.cause == Cause::kMappingLeak || finding.cause == Cause::kSharedMemory)) {
    advice += " This line is where the memory was allocated; something else may be holding it.";
  }
  return advice;
}

}  // namespace memcreep
