// The compile that the demo and the benchmarks profile.
#include <regex>
#include <string>

std::string mask_numbers(const std::string &text)
{
    static const std::regex number("[0-9]+(\\.[0-9]+)?");
    return std::regex_search(text, number) ? std::regex_replace(text, number, "#") : text;
}
