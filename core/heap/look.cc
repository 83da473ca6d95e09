#include "core/heap/look.h"

#include "core/heap/answer.h"
#include "core/heap/garbage.h"
#include "core/heap/scan.h"
#include "core/heap/scout.h"

namespace memcreep::heap {
namespace {

using journal::HeapLook;

// Of the budget. A large data set must leave time for the rest.
constexpr double kEndOfLongContainers = 0.65;

class Look {
 public:
  Look(Objects& objects, const Interpreter& interpreter, const Question& question)
      : objects_(objects),
        memory_(objects.memory()),
        interpreter_(interpreter),
        question_(question),
        survey_(Scout(objects, interpreter, question.pause)),
        targets_(question.targets),
        walk_(objects, targets_, std::move(survey_.changing), question.most_objects),
        graphs_(objects, walk_, targets_) {}

  HeapLook Run() {
    // From the best names and the surest ways to the worst.
    for (const auto stage : {&Look::Own, &Look::LongContainers, &Look::Changing, &Look::Libraries,
                             &Look::LongContainers, &Look::Garbage, &Look::Guesses, &Look::Native}) {
      AllowUntil(kOnlyNamesLeft);
      (this->*stage)();
      is_cut_ = is_cut_ || memory_.is_spent() || walk_.is_full();
      if (IsDone()) break;
    }
    const bool is_complete = targets_.AreExplained() || !is_cut_;
    AllowUntil(kOnlyNamesLeft);
    if (question_.is_thorough && HasMuchUnreached()) FindLost(memory_, targets_);
    std::vector<Target> targets = targets_.Confirmed();
    for (Target& target : targets) {
      const Target* live = targets_.At(target.address);
      target.is_lost = live != nullptr && live->is_lost;
    }

    AllowUntil(1);
    HeapLook look;
    AddHolders(objects_, walk_, graphs_, survey_.modules, targets, look);
    look.set_outcome(is_complete ? HeapLook::COMPLETE : HeapLook::OUT_OF_BUDGET);
    look.set_objects(walk_.size());
    return look;
  }

 private:
  void AllowUntil(double share) {
    memory_.SetBudget([this, share] { return question_.spent() >= share; });
  }

  bool IsDone() {
    targets_.Renew();
    return targets_.AreExplained();
  }

  bool HasMuchUnreached() {
    return !targets_.AreExplained() && std::ranges::any_of(targets_.live(), [](const Target& target) {
      return target.is_suspect && !target.is_fleeting && target.reach == Reach::kNone;
    });
  }

  // A frame that has returned still reads like one, but its variables are stale.
  void AddRoots(const std::vector<Root>& roots) {
    memory_.Forget();
    // One listing may be torn.
    std::vector<Frame> frames = interpreter_.Frames();
    memory_.Forget();
    std::ranges::copy(interpreter_.Frames(), std::back_inserter(frames));
    for (const Root& root : roots) {
      if (root.kind != Root::kFrame || std::ranges::count(frames, Frame{root.address, root.code}) != 0)
        walk_.AddRoot(root);
    }
    walk_.Run();
  }

  // Modules are roots, so that a library's global is not named by way of the user's import.
  void Own() {
    for (const Module& module : survey_.modules) {
      walk_.KeepOutOf(module.object);
      walk_.KeepOutOf(module.globals);
    }
    AddRoots(survey_.own);
  }

  void LongContainers() {
    AllowUntil(kEndOfLongContainers);
    while (walk_.RunLong() && !IsDone()) continue;
  }

  void Changing() {
    // A lasting tensor comes first, where it has the same graph.
    graphs_.EnterLasting();
    for (int tries = 0; tries < 3; ++tries) {
      walk_.FollowChanging([&](NodeIndex tensor) { graphs_.Enter(tensor); });
      graphs_.Run();
      if (IsDone() || !targets_.AwaitsFleeting()) return;
    }
  }

  void Libraries() {
    AddRoots(survey_.others);
    graphs_.Run();
  }

  void Garbage() {
    WalkGarbage(objects_, interpreter_, survey_.modules, walk_, question_.most_objects / 8);
    graphs_.Run();
  }

  void Guesses() {
    memory_.Forget();
    for (const Frame& frame : interpreter_.Frames()) {
      if (walk_.HasVisited(frame.address)) continue;
      Root root = RootOfFrame(objects_, frame, survey_.modules);
      root.is_guess = true;
      walk_.AddRoot(root);
    }
    for (const uint64_t thread : interpreter_.Threads())
      walk_.AddRoot({.kind = Root::kThread, .address = thread, .is_guess = true});
    walk_.Run();
    walk_.FollowOperands();
    LongContainers();
    graphs_.Run();
  }

  // What a walk that was cut short has missed would pass for native code's.
  void Native() {
    if (question_.is_thorough && !is_cut_) ScanNativeBlocks(objects_, interpreter_, walk_, targets_);
  }

  Objects& objects_;
  Memory& memory_;
  const Interpreter& interpreter_;
  const Question& question_;
  Survey survey_;
  Targets targets_;
  Walk walk_;
  Graphs graphs_;
  bool is_cut_ = false;
};

}  // namespace

HeapLook LookForHolders(Memory& memory, const Question& question) {
  memory.SetBudget([&] { return question.spent() > kEndOfLongContainers; });
  Objects objects(memory, *question.runtime.layout);
  const std::optional<Interpreter> interpreter = Interpreter::Find(objects, question.runtime.address);
  HeapLook look;
  look.set_outcome(HeapLook::NO_INTERPRETER);
  if (interpreter) look = Look(objects, *interpreter, question).Run();
  memory.SetBudget(nullptr);
  return look;
}

}  // namespace memcreep::heap
