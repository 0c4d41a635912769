// Helm is the oracle: a chart prints each of its values with its Go type.

import { expect, inject, test } from 'vitest';
import { settingsOf } from '../../src/cli/settings.ts';
import { chartValues } from '../../src/sources/formats/helm/values.ts';
import { mergeLayers, withSettings } from '../../src/sources/params.ts';
import { chartFiles, inFolder } from '../support/charts.js';
import { fixture, has, ok } from '../support/fixture.js';
import { run } from '../support/process.js';

const TEMPLATE = `{{- define "show" -}}
{{- if kindIs "map" . }}{ {{- range $key, $item := . }}{{ $key }}={{ include "show" $item }};{{ end }}}
{{- else if kindIs "slice" . }}[{{ range . }}{{ include "show" . }};{{ end }}]
{{- else }}{{ printf "%T %#v" . . }}{{ end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data:
{{- range $key, $item := .Values }}
  {{ $key }}: {{ include "show" $item | b64enc }}
{{- end }}
`;

/** Each row has keys of its own, so that one run of each program does for all. */
const ROWS = [
  ['--set', 'int=3'],
  ['--set', 'a=1,b=two,c=,d=TRUE,e=False,f=007,g=1.5,h=-4,i=+5,j=[],k=0,'],
  ['--set', 'large=9223372036854775807,larger=9223372036854775808,zero=-0'],
  ['--set', 'list={x,2,true,null}'],
  ['--set', 'first={a\\,b,c},second=d\\,e\\\\,third={}'],
  ['--set', 'item[0]=x'],
  ['--set', 'padded[2].c=1'],
  ['--set', 'nested[1][1]=5,nested[0]={a,1}'],
  ['--set', 'ports[1].port=81'],
  ['--set', 'defaults[1]=own'],
  ['--set', 'gone=null'],
  ['--set', 'map.gone=null,map.new=1'],
  ['--set', 'notes.a\\.b/c=x=y,notes.z=1,notes.é\\,\\[=2'],
  ['--set-string', 's1=1,s2={true,2},s3[1]=null,s4=a\\,b'],
  ['--set-json', 'j1={"a": [1, "x,]\\""]} ,j2=null,j3[1]=2.5,j4=,replaced={"b": 2}'],
  ['--set-json', '{"merged": {"b": 2}}'],
  ['--set-file', 'file=text.txt,files={text.txt,text.txt}'],
  ['--set-literal', 'literal.a[0]={a,b}\\,c=d'],
  ['--set-literal', 'p1=literal'],
  ['--set-file', 'p1=text.txt,p2=text.txt'],
  ['--set-string', 'p1=1,p2=1,p3=1'],
  ['--set', 'p1=2,p2=2,p3=2,p4=2'],
  ['--set-json', 'p1=3,p2=3,p3=3,p4=3,p5=3'],
  ['--values', 'several.yaml'],
];

test.runIf(has('helm'))('a chart gets the values and the types that Helm would give it', async (context) => {
  const t = await fixture(context);
  t.write({
    ...inFolder('chart', { ...chartFiles('chart', '1.0.0'), 'templates/map.yaml': TEMPLATE }),
    'chart/values.yaml': 'gone: 1\nmap: {gone: 1, kept: 1}\ndefaults: [a, b, c]',
    'text.txt': '\ufeffone\r\ntwo é\n',
    'several.yaml': `docs: {a: 1, b: 1}\nports: [{port: 1}, {port: 2, name: b}]\n---\n# none\n---
docs: {b: 2}\nreplaced: {a: 1}\nmerged: {a: 1}\np5: 4\n`,
    'binary.txt': Buffer.from([0xff, 0xfe, 0]),
  });
  const valuesIn = (result) =>
    Object.fromEntries(
      [...ok(result).matchAll(/^ {2}"?(\w+)"?: "?([\w+/=]{8,})/gm)].map(([, key, text]) => [key, atob(text)]),
    );
  const [ours, helms] = await Promise.all([
    t.trueup(['render --offline -f chart', ...ROWS]),
    run(inject('tools').helm, ['template', 'chart', ...ROWS.flat()], { cwd: t.folder, env: t.env }),
  ]);
  expect(valuesIn(helms)).toMatchObject({ int: 'int64 3', p3: 'string "1"' });
  expect(valuesIn(ours)).toEqual(valuesIn(helms));
  expect((await t.trueup('render -f chart --set-file a=binary.txt')).stderr).toContain('binary.txt: is not UTF-8');
});

test("only integers are on Helm's command line, and other sources get them as numbers", () => {
  const settings = settingsOf({ set: ['n=3,text=secret', 'web:m=4,k=5'], setString: ['n2=6'] });
  const params = mergeLayers(withSettings([{ params: { float: 1 } }], { files: [], settings }, 'db'));
  expect(structuredClone(params)).toEqual({ float: 1, n: 3, text: 'secret', n2: '6' });
  expect(chartValues({ params }).args).toEqual(['--values=-', '--set=n=3']);
});

test.for([
  ['a=x\\,y', 1],
  ['a=1,b[0]=2', 1],
  ['a=True', 1],
  ['a={x:1,y:2}', 1],
  ['a=x,y', 0],
  ['a={"x":1}', 0],
  ['a="x,b=y"', 0],
])('--set %s is one value, with %i warnings that Helm differs', ([written, count]) => {
  const warnings = [];
  expect(settingsOf({ set: [written] }, (warning) => warnings.push(warning))).toMatchObject([{ form: 'text' }]);
  expect(warnings).toHaveLength(count);
});

test.for([
  { set: ['a[70000]=hunter2'] },
  { set: ['a[0]={hunter2'] },
  { setString: ['a=hunter2,b'] },
  { setJson: ['a=hunter2'] },
  { setLiteral: ['hunter2'] },
])('%j is refused, and not echoed', (flags) => {
  expect(() => settingsOf(flags)).toThrow(/^--set[-\w]*( a)? must be KEY=\w+, with dots between nested keys$/);
});
