// The keys under which Tanka returns the objects of a chart or a kustomization. Programs patch objects by these.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jsonForYaml } from '../../../objects/data/json.ts';
import { isMap, put, stringAt, type JsonObject } from '../../../objects/data/values.ts';
import type { ProgramContext } from '../../context.ts';
import { programFor, runTool, withPrivateFolder } from '../programs.ts';

const DEFAULT_FORMAT = '{{ print .kind "_" .metadata.name | snakecase }}';

/** `format` is a Go template, or empty for the default one. */
export async function byName(
  documents: readonly unknown[],
  format: string,
  file: string,
  context: ProgramContext,
): Promise<JsonObject> {
  const objects = documents.filter((document) => !isMap(document) || Object.keys(document).length > 0);
  const names =
    format && format !== DEFAULT_FORMAT
      ? await formatted(objects, format, file, context)
      : objects.map((object) =>
          snakeCase(`${stringAt(object, 'kind')}_${stringAt(object, 'metadata.name') ?? '<nil>'}`),
        );
  const map: JsonObject = {};
  for (const [index, name] of names.entries()) {
    if (Object.hasOwn(map, name))
      throw new Error(`two objects are called ${name}; set a nameFormat that tells them apart`);
    put(map, name, objects[index]);
  }
  return map;
}

/** As Sprig's function, to which digits before a small letter start a word: `k8s` is `k_8s`. */
export function snakeCase(text: string): string {
  return text
    .replace(/\d+[a-z][a-z\d]*/g, (run, at: number) => (/[a-z]/i.test(text.charAt(at - 1)) ? `_${run}` : run))
    .replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, '_')
    .replace(/([^\P{P}_-]\p{P}*)|[-\s]/gu, (_, punctuation?: string) => punctuation ?? '_')
    .toLowerCase();
}

/** Helm has Go's templates and Sprig's functions, so a chart of one template computes the names. */
function formatted(objects: unknown[], format: string, file: string, context: ProgramContext): Promise<string[]> {
  const template = `{{ define "name" }}${format}{{ end }}{{ range .Values.objects }}
# name {{ include "name" . | b64enc }}.{{ end }}`;
  return withPrivateFolder(async (chart) => {
    mkdirSync(join(chart, 'templates'));
    writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: name-format\nversion: 1.0.0\n');
    writeFileSync(join(chart, 'templates', 'names.yaml'), template);
    const command = [programFor('helm', context), 'template', '--values=-', 'names', chart];
    const output = await runTool('helm', command, file, context, `${jsonForYaml({ objects })}\n`);
    const names = [...output.matchAll(/^# name (.*)\.$/gm)].map(([, name = '']) => String(Buffer.from(name, 'base64')));
    if (names.length !== objects.length) throw new Error('the nameFormat does not give each object a name');
    return names;
  });
}
