// The fields of JSON Schemas, as the tables of one page.

import { code, link, prose, table } from './markdown.js';

/** The object that a field holds, through any lists and maps, and the path that leads to it. */
function innermost(schema, path) {
  if (schema.items) return innermost(schema.items, `${path}[]`);
  if (!schema.properties && schema.additionalProperties?.type)
    return innermost(schema.additionalProperties, `${path}.*`);
  return { schema, path };
}

const pluralOf = (schema) => typeOf(schema).replace(/^\w+/, '$&s');

function typeOf(schema) {
  if (schema.enum || schema.const) return (schema.enum ?? [schema.const]).map(code).join(', ');
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(' or ');
  if (schema['x-kubernetes-int-or-string']) return 'integer or string';
  if (schema.type === 'array') return `list of ${pluralOf(schema.items)}`;
  if (schema.type !== 'object' || schema.properties) return [schema.type ?? 'any'].flat().join(' or ');
  return schema.additionalProperties?.type ? `map of ${pluralOf(schema.additionalProperties)}` : 'map';
}

/** Equal for two objects whose tables would be. */
function signatureOf({ properties = {}, required }) {
  const fields = Object.entries(properties).map(([name, field]) => {
    return [name, typeOf(field), field.description, signatureOf(innermost(field, '').schema)];
  });
  return JSON.stringify([fields, required]);
}

/** An object that occurs several times on a page is spelt out once, and referred to afterwards. */
export class FieldTables {
  #described = new Map();

  /** A table under `title`, and one under each of `parts`, which gives titles to the first fields of those names. */
  section(title, schema, { introduction, parts = {} } = {}) {
    const later = [];
    const rowsOf = ({ properties = {}, required = [] }, prefix, section) =>
      Object.entries(properties).flatMap(([name, field]) => {
        const path = prefix.length > 0 ? `${prefix}.${name}` : name;
        if (!field.description) throw new Error(`${path} of ${section} has no description`);
        const row = (more = '') => [
          code(path),
          typeOf(field) + (required.includes(name) ? ' (required)' : ''),
          prose(field.description) + more,
        ];
        const inner = innermost(field, path);
        if (!inner.schema.properties) return [row()];
        const signature = signatureOf(inner.schema);
        const known = this.#described.get(signature);
        if (known) return [row(known)];
        const part = parts[innermost(field, name).path];
        if (part && !later.some(([taken]) => taken === part)) {
          this.#described.set(signature, ` See ${link(part)}.`);
          later.push([part, inner.schema]);
          return [row(this.#described.get(signature))];
        }
        // One field takes no more room than a reference to it.
        if (Object.keys(inner.schema.properties).length > 1)
          this.#described.set(signature, ` Same fields as ${code(path)} in ${link(section)}.`);
        return [row(), ...rowsOf(inner.schema, inner.path, section)];
      });
    const tableOf = (heading, object) => table(['Field', 'Type', 'Description'], rowsOf(object, '', heading));

    const blocks = [`## ${title}`, introduction, tableOf(title, schema)];
    // A part may add further parts.
    for (const [part, object] of later) blocks.push(`### ${part}`, tableOf(part, object));
    return blocks;
  }
}

export const NOTATION = `In a field's path, \`[]\` stands for each item of a list, and \`*\` for each key of a map. A required field is needed
only if its parent is present.`;
