// A trainer with no Python, which marks its own epochs and keeps every step's gradient.
//
//   g++ -g -O1 -I preload/include examples/native_trainer.cc -o trainer && memcreep run -- ./trainer [--fixed]
#include <memcreep.h>

#include <cstdio>
#include <string_view>
#include <vector>

namespace {

// Of the squared distance from a vector of ones.
std::vector<float> Gradient(const std::vector<float>& weights) {
  std::vector<float> gradient(weights.size());  // blamed
  for (size_t i = 0; i < weights.size(); ++i) gradient[i] = 2 * (weights[i] - 1);
  return gradient;
}

}  // namespace

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fixed";
  std::vector<float> weights(1 << 18);
  std::vector<std::vector<float>> history;
  for (int epoch = 1; epoch <= 8; ++epoch) {
    memcreep_mark_epoch(epoch);
    for (int step = 0; step < 10; ++step) {
      if (fixed) history.clear();
      const std::vector<float>& gradient = history.emplace_back(Gradient(weights));
      for (size_t i = 0; i < weights.size(); ++i) weights[i] -= 0.01F * gradient[i];
    }
    std::printf("first weight %.3f\n", weights[0]);
  }
}
