// With names_go.go, makes a program that has C code in it.
package main

// __attribute__((noinline)) static int in_c(int n) { return n * 5; }
import "C"

func init() {
	sink = int(C.in_c(1))
}
