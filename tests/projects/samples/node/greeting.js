import camelCase from "camelcase";

export function greet(name) {
  return `Hello, ${camelCase(name, { pascalCase: true })}`;
}
