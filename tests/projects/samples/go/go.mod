module greeting

go 1.19

require github.com/iancoleman/strcase v0.3.0
