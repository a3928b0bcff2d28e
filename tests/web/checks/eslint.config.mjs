// Lints resources/page. Run it with `npm run check`.
import { readdirSync, readFileSync } from "node:fs";
import js from "@eslint/js";
import { parse } from "espree";
import globals from "globals";

const DIRECTORY = "resources/page";
const STANDALONE_FILES = ["builtins.js", "inspector.js"]; // each is one function expression, and is not rewritten
const BUILTINS_EXPORTS = ["suspendOverrides", "resumeOverrides"];
const concatenatedFiles = readdirSync(DIRECTORY).filter((file) => !STANDALONE_FILES.includes(file));

function getTopLevelNames(file) {
  const { body } = parse(readFileSync(`${DIRECTORY}/${file}`, "utf8"), { ecmaVersion: "latest" });
  return body.flatMap((statement) => statement.declarations ?? statement).flatMap(({ id }) => id?.name ?? []);
}

// With the other files' declarations as globals, no-redeclare and no-undef apply across files.
function getSharedGlobals(file) {
  const names = concatenatedFiles.filter((other) => other !== file).flatMap(getTopLevelNames);
  return Object.fromEntries([...names, ...BUILTINS_EXPORTS].map((name) => [name, "writable"]));
}

// The constraints of app/screens/browser/member_access.py. DOM nodes are recognized by variable name.
const NODE_NAME = "/^(document|window|node|element|ancestor|child|parent|root|field|form|frame|target)$|Element$/";
const REWRITER_RESTRICTIONS = {
  "UnaryExpression[operator=delete]": "`delete` would remove the symbol alias, not the property.",
  [`VariableDeclarator[id.type=ObjectPattern][init.name=${NODE_NAME}]`]: "Destructuring is not rewritten: use a dot.",
  [`MemberExpression[computed=true][object.name=${NODE_NAME}]`]: "A computed key is not rewritten: use a dot.",
  "ExpressionStatement > CallExpression > MemberExpression > Literal.object[regex]":
    "A regex literal at the start of a statement can be tokenized as a division.",
  "Identifier[name=/^\\$/]": "Names that start with $ are reserved for the member symbols.",
};

export default [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "no-unused-vars": ["error", { vars: "local", ignoreRestSiblings: true }],
    },
  },
  ...concatenatedFiles.map((file) => ({
    files: [`${DIRECTORY}/${file}`],
    languageOptions: { globals: getSharedGlobals(file) },
    rules: {
      "no-restricted-syntax": [
        "error",
        ...Object.entries(REWRITER_RESTRICTIONS).map(([selector, message]) => ({ selector, message })),
      ],
    },
  })),
];
