// Bounds, lifetimes and definedness.
#include <gmock/gmock.h>

#include "rig.hpp"

namespace twinstep::emulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Memory = Engine;
using Floats = std::vector<float>;

TEST_F(Memory, IsFreshlyPoisonedEvenWhenHuge) {
  const Buffer<std::uint32_t> small("small", 3);
  EXPECT_THAT(small.values(), testing::Each(0xFFFFFFFF));
  const Buffer<float> huge("huge", std::size_t{5} << 30);
  const long last = (5L << 30) - 32;
  run("copy_shifted", {}, {32}, huge.get() + last, Buffer<float>("in", Floats(32, 2)).get(), 0L);
  const Buffer<float> out("out", 32);
  run("copy_shifted", {}, {32}, out.get(), huge.get(), last);
  EXPECT_EQ(out.values(), Floats(32, 2));
  EXPECT_EQ(std::bit_cast<std::uint32_t>(huge.get()[last - 1]), 0xFFFFFFFF);
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_EQ(allocate(std::size_t{70} << 30, MemoryKind::device), nullptr);
}

TEST_F(Memory, BoundsAreExactOnBothSidesAndFarAway) {
  const Buffer<float> in("in", Floats(40));
  const Buffer<float> out("out", 40);
  for (const long shift : {-1L, 1L, 1L << 20, 1L << 30, -(1L << 40)}) {
    configure({.checks = Checks::bounds});
    run("copy_shifted", {}, {40}, out.get(), in.get(), shift);
    const std::string side = shift < 0 ? "before the start" : "past the end";
    EXPECT_THAT(findings(), ElementsAre("read " + side + " of in in copy_shifted " +
                                        line_tagged("shifted read")));
    EXPECT_EQ(sticky_fault().value().fault, Fault::out_of_bounds);
  }
}

TEST_F(Memory, ANearStraySucceedsWithChecksOff) {
  configure({.checks = Checks::none});
  const Buffer<float> in("in", Floats(32, 3));
  const Buffer<float> out("out", 31);
  run("copy_shifted", {}, {32}, out.get(), in.get(), 0L);
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_EQ(out.get()[31], 3);
}

TEST_F(Memory, APointerIntoAPartIsHeldToIt) {
  const Buffer<float> arena("arena", Floats(96));
  name_part(arena.get(), 32 * sizeof(float), "first");
  name_part(arena.get() + 64, 32 * sizeof(float), "last");
  run("copy_shifted", {}, {32}, arena.get() + 64, arena.get(), 0L);
  EXPECT_THAT(findings(), IsEmpty());
  run("copy_shifted", {}, {32}, arena.get() + 64, arena.get(), 1L);
  EXPECT_THAT(findings(), ElementsAre("read past the end of first in copy_shifted " +
                                      line_tagged("shifted read")));
  EXPECT_THROW(name_part(arena.get(), 97 * sizeof(float), "too long"), std::invalid_argument);
}

TEST_F(Memory, AFaultDropsLaterWork) {
  const Buffer<float> out("out", Floats(32, 1));
  const float* freed = Buffer<float>("gone", 32).get();
  run("copy_shifted", {}, {32}, out.get(), freed, 0L);
  run("add_in_place", {}, {32}, out.get(), 1);
  EXPECT_THAT(findings(), ElementsAre("read of gone after it was freed in copy_shifted " +
                                      line_tagged("shifted read")));
  EXPECT_EQ(out.values(), Floats(32, 1));
}

TEST_F(Memory, PaddingThatIsDroppedIsNoFault) {
  const Buffer<float> in("in", Floats(32, 0.5));
  const Buffer<float> out("out", 1);
  mark_undefined(in.get() + 20, 12 * sizeof(float));
  run("sum_of_padded", {}, {32}, out.get(), in.get(), 20);
  out.check();
  EXPECT_THAT(findings(), IsEmpty());
  run("sum_of_padded", {}, {32}, out.get(), in.get(), 21);
  out.check();
  EXPECT_THAT(findings(),
              ElementsAre("uninitialised read of in in sum_of_padded reaches the result " +
                          line_tagged("padded read")));
}

TEST_F(Memory, TheHalvesOfAPairAreDefinedApart) {
  const Buffer<std::uint16_t> in("in", std::vector<std::uint16_t>(2));
  const Buffer<std::uint16_t> out("out", 1);
  mark_undefined(in.get() + 1, 2);
  for (const int high : {0, 1}) {
    run("one_of_pair", {}, {}, out.get(), in.get(), high);
    out.check();
    EXPECT_EQ(findings().size(), high);
  }
}

TEST_F(Memory, AnUndefinedValueNamesItsFirstLoadThroughKernelsAndCopies) {
  const Buffer<float> never("never", 32);
  const Buffer<float> passed("passed", 32);
  const Buffer<float> indices("indices", 32);
  run("copy_shifted", {}, {32}, passed.get(), never.get(), 0L);
  enqueue_copy(Stream::legacy, "copy", indices.region(), passed.region());
  EXPECT_THAT(findings(), IsEmpty());
  run("gather", {}, {32}, passed.get(), Buffer<float>("table", Floats(4)).get(), indices.get());
  EXPECT_THAT(findings(),
              ElementsAre("uninitialised read of never in copy_shifted reaches an address " +
                          line_tagged("shifted read")));
}

TEST_F(Memory, ACopyToTheHostExcusesOnlyThePaddingOfStructures) {
  ProgramOptions options;
  options.copies_are_results = true;
  set_program_options(options);
  std::array<float, 32> host{};
  for (const unsigned threads : {8, 7}) {
    const Buffer<float> records("records", 32);
    run("fill_padded", {}, {threads}, records.get());
    enqueue_copy(Stream::legacy, "download", {host.data(), sizeof host}, records.region());
    EXPECT_EQ(findings().size(), 8 - threads);
  }
}

TEST_F(Memory, ALibraryOperationCarriesDefinedness) {
  const Buffer<float> in("in", Floats(2));
  const Buffer<float> out("out", 2);
  mark_undefined(in.get() + 1, sizeof(float));
  const auto copy = [&](Definedness& definedness) {
    for (int index = 0; index < 2; ++index)
      definedness.mark(out.get() + index, sizeof(float),
                       definedness.origin(in.get() + index, sizeof(float)));
  };
  enqueue_operation(
      Stream::legacy,
      {"scale", {{"x", Use::read, in.region()}, {"y", Use::write, out.region()}}, copy});
  check_result(out.get(), sizeof(float), "the first");
  EXPECT_THAT(findings(), IsEmpty());
  out.check();
  EXPECT_THAT(findings(),
              ElementsAre(HasSubstr("uninitialised read of in in scale reaches the result")));
  EXPECT_EQ(last_writer(out.get()).value().kernel, "scale");
}

TEST_F(Memory, TheLastWriterOutlivesCollectionsOfTheHistory) {
  const Buffer<float> out("out", 128);
  const Buffer<float> busy("busy", Floats(64));
  run("copy_shifted", {2}, {64}, out.get(), Buffer<float>("in", Floats(128)).get(), 0L);
  run("add_in_place", {}, {64}, busy.get(), 100000);
  EXPECT_LT(memory_usage().shadow_bytes, 3000000);
  const Writer writer = last_writer(out.get() + 99).value();
  EXPECT_EQ(writer.kernel, "copy_shifted");
  EXPECT_EQ(writer.thread, "block (1,0,0), thread (35,0,0)");
  EXPECT_THAT(writer.location, testing::EndsWith(line_tagged("copied")));
  EXPECT_EQ(writer.launch, 1);
  EXPECT_THAT(findings(), IsEmpty());
}

}  // namespace
}  // namespace twinstep::emulator
