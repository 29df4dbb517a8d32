#include "transport/records.hpp"

#include <gmock/gmock.h>

#include <cstring>

#include "distribution/program_log.hpp"

namespace sidus::detail {
namespace {

constexpr int record_test_ranks = 4;

std::vector<std::byte> bytes_of_record(const record& header, std::size_t more, hop first_hop = {3, 9}) {
  std::vector<std::byte> bytes(sizeof header + more, std::byte{'x'});
  std::memcpy(bytes.data(), &header, sizeof header);
  if (header.hops != 0 && more >= sizeof(hop)) std::memcpy(&bytes[sizeof header], &first_hop, sizeof(hop));
  return bytes;
}

std::string objection_to(std::span<const std::byte> batch) {
  try {
    while (!batch.empty()) (void)take_record(batch, record_test_ranks);
  } catch (const error& refusal) {
    return refusal.what();
  }
  return "";
}

const record sound_header{
    .what = record::kind::value, .name_bytes = 2, .hops = 1, .origin = 3, .tag = -5, .bytes = 4};
constexpr std::size_t sound_tail = sizeof(hop) + 2 + 4;

TEST(Records, ASoundOneIsTakenApart) {
  const std::vector<std::byte> bytes = bytes_of_record(sound_header, sound_tail + 1);
  std::span<const std::byte> rest = bytes;
  const parsed_record found = take_record(rest, record_test_ranks);
  EXPECT_EQ(found.header.tag, -5);
  ASSERT_EQ(found.onward.size(), 1U);
  EXPECT_EQ(found.onward[0].number, 9U);
  EXPECT_EQ(found.name, "xx");
  EXPECT_EQ(found.payload.size(), 4U);
  EXPECT_EQ(rest.size(), 1U);
}

TEST(Records, OneThatIsCutAnywhereIsRefused) {
  const std::vector<std::byte> bytes = bytes_of_record(sound_header, sound_tail);
  for (std::size_t length = 1; length != bytes.size(); ++length)
    EXPECT_THAT(objection_to(std::span(bytes).first(length)), testing::HasSubstr("are left")) << length;
}

TEST(Records, EachLimitIsNamed) {
  using enum record::kind;
  const std::pair<record, const char*> cases[] = {
      {{.what = static_cast<record::kind>(99)}, "kind is 99"},
      {{.what = value, .name_bytes = 65}, "length is 65, but must be from 0 to 64"},
      {{.what = value, .hops = 2049}, "hops is 2049"},
      {{.what = value, .origin = 4}, "origin is 4, but must be from 0 to 3"},
      {{.what = value, .origin = -1}, "origin is -1"},
      {{.what = grant, .origin = 0}, "slot is 0"},
      {{.what = verdict, .origin = 32768}, "slot is 32768"},
      {{.what = location, .origin = 0}, "slot is 0"},
      {{.what = piece, .origin = 1, .bytes = 4097}, "size is 4097"},
      {{.what = failure, .bytes = 4097}, "size is 4097"},
      {{.what = offer, .bytes = record_limits::value_bytes + 1}, "size is 70368744177665"}};
  for (const auto& [header, words] : cases)
    EXPECT_THAT(objection_to(bytes_of_record(header, 0)), testing::HasSubstr(words));
  EXPECT_EQ(objection_to(
                bytes_of_record({.what = offer, .bytes = record_limits::value_bytes}, sizeof(offer_details))),
            "");
  EXPECT_THAT(objection_to(bytes_of_record(sound_header, sound_tail, {4, 0})),
              testing::HasSubstr("next rank is 4"));
  std::vector<std::byte> bytes = bytes_of_record(sound_header, sound_tail);
  bytes[offsetof(record, has_verdict)] = std::byte{2};
  EXPECT_THAT(objection_to(bytes), testing::HasSubstr("flag is 2"));
}

TEST(ProgramLog, ComparesIdentitiesAndFindsTheFirstDifferenceOrTheEnd) {
  const auto steps = [](std::string_view identities, std::string_view words) {
    program_log log;
    for (const char identity : identities)
      log.add(std::array{1, 2}, {&identity, 1}, identity + std::string(words));
    return log.take()[2];
  };
  const std::string mine = steps("abc", "\nhere");
  EXPECT_FALSE(program_log::compare(mine, steps("abc", " there")));
  const std::string swapped = steps("acb", "");
  const auto first = program_log::compare(mine, swapped).value();
  EXPECT_EQ(std::tuple(first.agreed, first.mine, first.theirs), std::tuple(1U, "b here", "c"));
  const std::string shorter = steps("ab", "");
  const auto last = program_log::compare(mine, shorter).value();
  EXPECT_EQ(std::tuple(last.agreed, last.mine, last.theirs), std::tuple(2U, "c here", ""));
}

}  // namespace
}  // namespace sidus::detail
