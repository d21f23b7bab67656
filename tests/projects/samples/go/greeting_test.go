package greeting

import "testing"

func TestGreet(t *testing.T) {
	if got := Greet("ada"); got != "Hello, Ada" {
		t.Fatal(got)
	}
}
