#include "core/collect/open_memory.h"

#include <fcntl.h>
#include <poll.h>

#include "core/ledger/handover.h"

namespace memcreep {
namespace {

bool AwaitInput(const UniqueFd& socket, Duration patience) {
  pollfd waiting{socket.get(), POLLIN, 0};
  return poll(&waiting, 1, static_cast<int>(patience / 1ms)) == 1;
}

UniqueFd Receive(const UniqueFd& listener) {
  // The shim sees the request at its next sample or round.
  if (!AwaitInput(listener, 30s)) return {};
  const UniqueFd peer(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ledger::DescriptorMessage message(-1);
  if (!AwaitInput(peer, 5s) || recvmsg(peer.get(), &message.header, MSG_CMSG_CLOEXEC) != 1) return {};
  return UniqueFd(message.descriptor());
}

}  // namespace

UniqueFd OpenMemory(const Kernel& kernel, const Member& member, const std::filesystem::path& ledgers) {
  UniqueFd memory = kernel.Open(member.directory + "/mem");
  if (memory || errno == ENOENT || errno == ESRCH || member.ledger() == nullptr ||
      kernel.Read(ledger::kPtraceScope) != "1\n")
    return memory;
  const UniqueFd directory = OpenAt(AT_FDCWD, ledgers.c_str(), O_PATH);
  const sockaddr_un address = ledger::HandoverAddress(directory.get());
  const UniqueFd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  unlink(address.sun_path);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  listen(listener.get(), 1);
  std::atomic<uint32_t>& is_wanted = member.ledger()->view().header().is_memory_wanted;
  is_wanted = 1;
  memory = Receive(listener);
  is_wanted = 0;
  unlink(address.sun_path);
  return memory;
}

}  // namespace memcreep
