package greeting

import "github.com/iancoleman/strcase"

func Greet(name string) string {
	return "Hello, " + strcase.ToCamel(name)
}
