// Much code from few lines: the standard library's templates, inlined many calls deep.
#include <algorithm>
#include <deque>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <unordered_map>

namespace
{

template <class Item> struct Tally {
    std::map<Item, int> ordered;
    std::unordered_map<Item, int> hashed;
    std::deque<Item> recent;

    void read(const std::string &text)
    {
        std::istringstream input(text);
        for (Item item; input >> item; recent.push_front(item))
            ordered[item] = ++hashed[item];
        std::stable_sort(recent.begin(), recent.end(),
                         [this](const Item &a, const Item &b) { return hashed[a] < hashed[b]; });
        std::shuffle(recent.begin(), recent.end(), std::mt19937(1));
        std::cout << recent.front() << ordered.size() << '\n';
    }
};

} // namespace

int main(int, char **argv)
{
    std::string text = std::regex_replace(argv[0], std::regex("[0-9]+"), "#");
    std::function<void()> count = [&] {
        Tally<std::string>().read(text);
        Tally<double>().read(text);
    };
    count();
}
