// Prints what Go's runtime knows of every byte of its own code, in the form of the symbolize tool.
package main

import (
	"bufio"
	"fmt"
	"os"
	"reflect"
	"runtime"
)

var sink int

func inner(n int) int {
	sink += n // in inner
	return sink
}

func middle(n int) int {
	return inner(n) * 3 // in middle
}

//go:noinline
func outer(n int) int {
	return middle(n) + 1 // in outer
}

// describe reads distances from outer, and answers each with a line.
func describe() {
	base := reflect.ValueOf(outer).Pointer()
	output := bufio.NewWriter(os.Stdout)
	defer output.Flush()
	input := bufio.NewReader(os.Stdin)
	for {
		var distance int
		if _, err := fmt.Fscan(input, &distance); err != nil {
			return
		}
		pc := base + uintptr(distance)
		if function := runtime.FuncForPC(pc); function != nil {
			file, line := function.FileLine(pc)
			fmt.Fprintf(output, "%s\t%s\t%d", function.Name(), file, line)
		}
		fmt.Fprintln(output)
	}
}

func main() {
	outer(len(os.Args))
	describe()
}
