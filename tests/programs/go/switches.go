// The ways that need C.
package main

/*
#cgo LDFLAGS: -rdynamic
void c_nothing(void);
void c_spin(void);
void c_wait(void);
void c_nest(int depth, int job);
void c_call_back_often(void);
void c_run_thread(int job);
void c_raise(void);
*/
import "C"

import (
	"os"
	"syscall"
)

// What the innermost callback does.
const (
	spinning = iota
	callingC
	usingSystem
	waitingInC
	waitingInGo
	waitingForChannel
)

var (
	arrived = make(chan bool, 16)
	never   = make(chan bool)
)

//go:noinline
func callC() { C.c_spin() }

//go:noinline
func callOften() {
	for i := 0; i < 1000; i++ {
		C.c_nothing()
	}
}

//go:noinline
func signalInC() { C.c_raise() }

//go:noinline
func waitInC() { C.c_wait() }

//go:noinline
func waitInGo() { syscall.Read(0, make([]byte, 1)) }

//go:noinline
func waitForChannel() { <-never }

//export goNothing
func goNothing() {}

//export goNest
func goNest(depth, job C.int) {
	if depth > 1 {
		C.c_nest(depth-1, job)
		return
	}
	if job >= waitingInC {
		arrived <- true
	}
	switch job {
	case spinning:
		spin()
	case callingC:
		callC()
	case usingSystem:
		readClock()
		allocate()
	case waitingInC:
		waitInC()
	case waitingInGo:
		waitInGo()
	case waitingForChannel:
		waitForChannel()
	}
}

//go:noinline
func nest(job C.int) { C.c_nest(12, job) }

//go:noinline
func callBackOften() { C.c_call_back_often() }

//go:noinline
func runThread(job C.int) { C.c_run_thread(job) }

//go:noinline
func park() {
	go waitInC()
	for job := C.int(waitingInC); job <= waitingForChannel; job++ {
		go nest(job)
		go runThread(job)
		<-arrived
		<-arrived
	}
	os.Stdout.WriteString("ready\n")
	waitInGo()
}

//export goRun
func goRun(milliseconds C.int) { run(int(milliseconds)) }

func init() {
	parker = park
	ways = append(ways, callC, callOften, callBackOften, signalInC,
		func() { nest(spinning) },
		func() { nest(callingC) },
		func() { nest(usingSystem) },
		func() { runThread(spinning) },
		func() { runThread(callingC) },
	)
}
