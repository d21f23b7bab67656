// Command peer puts other projects' libraries on the command line, for the tests to call.
// It exits 1 when a library refuses its input, and 2 for any other trouble.
package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

var commands = map[string]struct {
	usage string
	run   func(args []string) error
}{
	"open":        {"VKEY CHECKPOINT", openCommand},
	"sign":        {"KEY_FILE TEXT", signCommand},
	"inclusion":   {"VKEY RECEIPT ENTRY", inclusionCommand},
	"consistency": {"VKEY OLD NEW PROOF", consistencyCommand},
	"fsck":        {"VKEY URL", fsckCommand},
	"receipt":     {"VKEY URL INDEX", receiptCommand},
	"append":      {"KEY_FILE DIR ENTRIES POLICY", appendCommand},
	"cose-verify": {"VKEY ENTRY", coseVerifyCommand},
	"cose-sign":   {"KEY_FILE ORIGIN RUN EXTERNAL_DATA", coseSignCommand},
}

func main() {
	if len(os.Args) < 2 || commands[os.Args[1]].run == nil {
		for name, command := range commands {
			fmt.Fprintln(os.Stderr, "usage: peer", name, command.usage)
		}
		os.Exit(2)
	}
	command, args := commands[os.Args[1]], os.Args[2:]
	if len(args) != len(strings.Fields(command.usage)) {
		fmt.Fprintln(os.Stderr, "usage: peer", os.Args[1], command.usage)
		os.Exit(2)
	}
	if err := command.run(args); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// must is for failures that are the test's fault, which may not pass for a refusal.
func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	return value
}

func read(path string) []byte {
	return must(os.ReadFile(path))
}

func number(text string) int64 {
	return must(strconv.ParseInt(text, 10, 64))
}
