#include <gtest/gtest.h>

std::string greet(const std::string &name);

TEST(Greeting, Greet)
{
    EXPECT_EQ(greet("Ada"), "Hello, Ada");
}
