"""usage: classes.py [SECONDS]. Spins at the end of a chain of every sort of function, and without
an argument prints that chain's qualified names, which needs Python 3.11."""

import functools
import sys
import time


def decorated(function):
    @functools.wraps(function)
    def call(*arguments):
        return function(*arguments)

    return call


class Base:
    def total(self):
        return self.price


class Cart(Base):
    @classmethod
    def create(cls):
        return cls.build()

    @staticmethod
    def build():
        return Cart().total()

    def total(self):
        return super().total()

    @property
    def price(self):
        return self.__private()

    def __private(self):
        return self.cached

    @functools.cached_property
    def cached(self):
        return self.remembered()

    @staticmethod
    @functools.cache
    def remembered():
        return Cart().call()

    @decorated
    def call(self):
        return Cart.Line().call()

    class Line:
        def call(self):
            return Borrower().lent()


class Lender:
    def lent(self):
        return Borrower().adopted()


def adopted(_):
    return outer()


class Borrower:
    lent = Lender.lent
    adopted = adopted


@decorated
def outer():
    class Local:
        def method(self):
            return min([0], key=lambda _: 0) + min([0], key=lambda _: Größe().run())

    def inner():
        return sum(Local().method() for _ in [0])

    return inner()


class Größe:
    def run(self):
        spin()
        return 0


def spin():
    frame = sys._getframe(1)
    while frame and len(sys.argv) < 2:
        print(frame.f_code.co_qualname)
        frame = frame.f_back
    stop = time.process_time() + float([*sys.argv, 0][1])
    while time.process_time() < stop:
        sum(range(10000))
    time.sleep(0.2 * len(sys.argv[1:]))  # so that the last samples are named


Cart.create()
