// A small token server. All clients share one cache, in which each has a row, and each token is a
// task on that row. One client times out, one changes its mind and one fails, and the others get
// what they would have got alone.
//
// usage: token_server [DEVICES]

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

using namespace std::chrono_literals;
using Token = std::uint32_t;

constexpr std::size_t kClients = 5;
constexpr std::size_t kRow = 32;
constexpr std::size_t kTokens = 12;
constexpr Token kVocabulary = 1000;

// A row has its length, and then its tokens. The next token depends on all earlier ones.
constexpr const char* kSource = R"(
  kernel void decode(global uint* row, global const uint* weights, uint vocabulary) {
    uint state = 0;
    for (uint i = 1; i <= row[0]; ++i) state = state * 31 + weights[row[i]];
    const uint length = ++row[0];
    row[length] = state % vocabulary;
  })";

Token weight_of(Token token) { return token * 2654435761U >> 7; }

/// The serial reference: the prompt, and `count` tokens after it.
std::vector<Token> decode_on_host(Token prompt, std::size_t count) {
  std::vector<Token> tokens = {prompt};
  while (tokens.size() <= count) {
    Token state = 0;
    for (const Token token : tokens) state = state * 31 + weight_of(token);
    tokens.push_back(state % kVocabulary);
  }
  return tokens;
}

class Server {
 public:
  explicit Server(tl::Runtime& rt)
      : rt_(rt),
        decode_(rt.compile(kSource).kernel("decode")),
        weights_(rt.buffer<Token>(kVocabulary)),
        cache_(rt.buffer<Token>(kClients * kRow)) {
    rt.task("load").call(
        [](std::span<Token> all) {
          for (Token token = 0; token < all.size(); ++token) all[token] = weight_of(token);
        },
        tl::write(weights_, tl::discard));
  }

  /// Starts a row afresh, even if its last user has failed.
  tl::Task begin(std::size_t client, Token prompt) {
    return rt_.task("prompt").call(
        [prompt](std::span<Token> own) {
          if (prompt >= kVocabulary) throw std::out_of_range("no such token");
          own[0] = 1;
          own[1] = prompt;
        },
        tl::write(row(client)));
  }

  /// Asks for `count` more tokens, once the client has `credit` for them.
  std::vector<tl::Task> request(std::size_t client, std::size_t count,
                                const tl::TimePoint& credit) {
    std::vector<tl::Task> steps(count);
    for (tl::Task& step : steps) {
      step = rt_.task("decode").after(credit).launch(
          decode_, tl::Range{1}, tl::read_write(row(client)), tl::read(weights_), kVocabulary);
    }
    return steps;
  }

  tl::Future<std::vector<Token>> answer(std::size_t client) {
    return rt_.task("answer").async(
        [](std::span<const Token> own) {
          const std::span<const Token> tokens = own.subspan(1, own[0]);
          return std::vector<Token>(tokens.begin(), tokens.end());
        },
        tl::read(row(client)));
  }

 private:
  tl::Buffer<Token> row(std::size_t client) const { return cache_.slice(client * kRow, kRow); }

  tl::Runtime& rt_;
  const tl::Kernel decode_;
  const tl::Buffer<Token> weights_;
  const tl::Buffer<Token> cache_;
};

/// Client 0 has credit for only a part of its tokens. When it gives up, it keeps those.
bool time_out(Server& server, const std::shared_ptr<tl::TimelineSignal>& credit) {
  server.begin(0, 7);
  server.request(0, 4, credit->at(1));
  const std::vector<tl::Task> unpaid = server.request(0, 8, credit->at(2));
  const auto answer = server.answer(0);
  if (answer.wait(20ms)) return false;
  for (const tl::Task& step : unpaid) step.withdraw();
  return answer.get() == decode_on_host(7, 4);
}

/// Client 1 takes a request back from the middle of its row's tasks.
bool change_mind(Server& server, const std::shared_ptr<tl::TimelineSignal>& credit) {
  server.begin(1, 8);
  const std::vector<tl::Task> regretted = server.request(1, 5, credit->at(2));
  server.request(1, 3, credit->at(1));
  for (const tl::Task& step : regretted) step.withdraw();
  return server.answer(1).get() == decode_on_host(8, 3);
}

bool succeed(Server& server, std::size_t client, const tl::TimePoint& credit) {
  const auto prompt = static_cast<Token>(100 + client);
  server.begin(client, prompt);
  server.request(client, kTokens, credit);
  return server.answer(client).get() == decode_on_host(prompt, kTokens);
}

/// Client 2 sends a bad prompt, hears why it failed, and tries again in the same row.
bool fail(Server& server, const std::shared_ptr<tl::TimelineSignal>& credit) {
  server.begin(2, kVocabulary);
  server.request(2, kTokens, credit->at(1));
  try {
    server.answer(2).get();
    return false;
  } catch (const tl::Error& error) {
    std::printf("client 2: %s\n", error.what());
    return succeed(server, 2, credit->at(1));
  }
}

}  // namespace

int main(int argc, char** argv) {
  tl::Runtime rt({.devices = argc > 1 ? argv[1] : ""});
  Server server(rt);
  const auto credit = tl::make_host_signal();
  credit->signal(1);  // It never reaches 2.

  bool is_right[kClients] = {};
  {
    const std::jthread clients[] = {
        std::jthread([&] { is_right[0] = time_out(server, credit); }),
        std::jthread([&] { is_right[1] = change_mind(server, credit); }),
        std::jthread([&] { is_right[2] = fail(server, credit); }),
        std::jthread([&] { is_right[3] = succeed(server, 3, credit->at(1)); }),
        std::jthread([&] { is_right[4] = succeed(server, 4, credit->at(1)); })};
  }
  rt.wait_all();

  const bool agrees = std::ranges::all_of(is_right, std::identity());
  std::printf("the host %s on all %zu clients\n", agrees ? "agrees" : "DISAGREES", kClients);
  return agrees ? 0 : 1;
}
