// Throws through destructors, rethrows, and uses the standard library's templates.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace
{

struct Shape {
    virtual ~Shape() = default;
    virtual double area() const = 0;
};

struct Square : Shape {
    explicit Square(double length) : side(length)
    {
        if (length < 0)
            throw std::invalid_argument("a side of " + std::to_string(length));
    }
    double area() const override
    {
        return side * side;
    }
    double side;
};

__attribute__((noinline)) double descend(int depth, std::vector<std::string> &trail)
{
    auto shape = std::make_unique<Square>(depth);
    trail.push_back(std::string(30, 'x') + std::to_string(depth));
    return shape->area() + descend(depth - 1, trail);
}

__attribute__((noinline)) void translate(std::vector<std::string> &trail)
{
    try {
        descend(2, trail);
    } catch (const std::out_of_range &) {
        trail.clear();
    } catch (...) {
        trail.emplace_back("rethrown");
        throw;
    }
}

} // namespace

int main()
{
    std::vector<std::string> trail;
    std::map<std::string, std::function<size_t()>> sizes;
    std::ostringstream text;
    try {
        translate(trail);
    } catch (const std::exception &error) {
        text << error.what() << ' ' << 2.5 << std::hex << 255;
    }
    std::thread([&] { std::sort(trail.begin(), trail.end()); }).join();
    for (const auto &step : trail)
        sizes[step] = [step] { return step.size(); };
    return sizes.at("rethrown")() != 8 || text.str().empty();
}
