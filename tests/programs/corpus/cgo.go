// Goroutines that compute, allocate, grow their stacks, call C and are called back from it.
package main

/*
void called_back(int depth);

__attribute__((noinline)) static unsigned spin_in_c(unsigned rounds)
{
	volatile unsigned sum = 0;
	while (rounds--)
		sum += rounds;
	return sum;
}

__attribute__((noinline)) static unsigned call_back(int depth)
{
	called_back(depth);
	return spin_in_c(100000);
}
*/
import "C"

import (
	"encoding/json"
	"os"
	"sort"
	"strconv"
	"sync"
	"time"
)

//go:noinline
func spinInGo(rounds int) int {
	sum := 0
	for i := 0; i < rounds; i++ {
		sum += i * i % 7
	}
	return sum
}

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return spinInGo(100000)
	}
	return descend(depth-1) + 1
}

//export called_back
func called_back(depth C.int) {
	descend(int(depth))
}

func allocate() {
	table := map[string][]int{}
	for i := 0; i < 200; i++ {
		numbers := []int{i * 7 % 11, i % 5, i}
		sort.Ints(numbers)
		table[strconv.Itoa(i)] = numbers
	}
	text, _ := json.Marshal(table)
	json.Unmarshal(text, &table)
}

func work(end time.Time, group *sync.WaitGroup) {
	defer group.Done()
	for time.Now().Before(end) {
		done := make(chan int)
		go func() { done <- descend(200) }()
		C.spin_in_c(200000)
		C.call_back(20)
		allocate()
		<-done
	}
}

func main() {
	length, _ := time.ParseDuration(os.Args[1])
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go work(time.Now().Add(length), &group)
	}
	group.Wait()
}
