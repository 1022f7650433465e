// The OpenAPI description as a page.
import { $, element, get } from "./api.js";

const api = await get("/openapi.json");
const resolved = (schema) => (schema?.$ref ? api.components.schemas[schema.$ref.split("/").pop()] : schema);
const schemaOf = (body) => resolved(Object.values(body?.content ?? {})[0]?.schema);
const paragraph = (text) =>
  element("p", {}, ...text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part)));

function typeOf(given) {
  const schema = resolved(given);
  if (schema.anyOf)
    return schema.anyOf
      .filter(({ type }) => type !== "null")
      .map(typeOf)
      .join(" or ");
  if (schema.enum ?? schema.const) return [schema.enum ?? schema.const].flat().join(", ");
  if (schema.contentMediaType ?? schema.format === "binary") return "file";
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  return "maximum" in schema ? `${schema.minimum} to ${schema.maximum}` : schema.type;
}

function table(title, fields, required = []) {
  const rows = fields
    .sort(([a], [b]) => required.includes(b) - required.includes(a))
    .map(([name, schema]) => {
      const note = required.includes(name)
        ? "Required."
        : schema.default == null
          ? ""
          : `Default: ${JSON.stringify(schema.default)}.`;
      return element(
        "tr",
        {},
        ...[name, typeOf(schema), `${schema.description ?? ""} ${note}`].map((text) => element("td", {}, text)),
      );
    });
  return rows.length ? [element("p", { className: "hint" }, title), element("table", {}, ...rows)] : [];
}

function describe(method, path, { summary, description = "", parameters = [], requestBody, responses }) {
  const body = schemaOf(requestBody),
    [status, response] = Object.entries(responses)[0],
    answer = schemaOf(response);
  return element(
    "details",
    { open: path === "/paint" },
    element("summary", {}, element("code", {}, `${method.toUpperCase()} ${path}`), summary),
    paragraph(description),
    ...table(
      "Query",
      parameters.filter((each) => each.in === "query").map(({ name, schema }) => [name, schema]),
    ),
    ...table(Object.keys(requestBody?.content ?? {})[0], Object.entries(body?.properties ?? {}), body?.required),
    ...table(
      `Answers ${status} with${answer?.items ? " a list of" : ""}`,
      Object.entries((resolved(answer?.items) ?? answer)?.properties ?? {}),
    ),
  );
}

$("example").textContent = `curl ${location.origin}/paint -F image=@photo.jpg -F style=starry-night -o painted.jpg`;
$("about").append(...api.info.description.split("\n\n").map(paragraph));
let section;
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    if (operation.tags[0] !== section) document.body.append(element("h2", {}, (section = operation.tags[0])));
    document.body.append(describe(method, path, operation));
  }
}
