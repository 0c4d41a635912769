import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Problem } from '../../../base/errors.ts';
import { findIn, pathFolders } from '../../../base/programs.ts';
import { scrubbedProblem, scrubberForValues } from '../../../objects/redact.ts';
import type { ProgramContext, SourceContext } from '../../context.ts';
import { loadHiding } from '../../hiding.ts';
import { Inputs } from '../../inputs.ts';
import { objectsIn } from '../manifests.ts';
import { programFor, rewording, runTool, withPrivateFolder } from '../programs.ts';
import { decryptedBytes, secretsIn, secretsOutsideSecrets } from '../sops.ts';
import { kustomizationFiles, type KustomizationFiles } from './inputs.ts';

type KustomizeContext = ProgramContext & Pick<SourceContext, 'kustomize'>;

/** What Kustomize says when it lacks each option. */
const REFUSALS = Object.entries({ helmCharts: 'must specify --enable-helm', filesAbove: 'is not in or below' });

interface DecryptedValues {
  readonly secrets: unknown[];
  /** Those that are for objects other than Secrets. */
  readonly outsideSecrets: unknown[];
}

export function loadKustomization(folder: string, context: SourceContext): Promise<object[]> {
  const inputs = new Inputs();
  return inputs.render(async () => {
    const { text, outsideSecrets } = await buildKustomization(folder, context, inputs);
    return loadHiding(outsideSecrets, context, (own) =>
      objectsIn(text, folder, own, { originFor: () => ({ file: folder }) }),
    );
  });
}

/** Gives what Kustomize prints, and the values that were decrypted for it. What it reads is added to `inputs`. */
export async function buildKustomization(
  folder: string,
  context: SourceContext,
  inputs: Inputs,
): Promise<DecryptedValues & { text: string }> {
  const files = kustomizationFiles(folder, context.access);
  inputs.include(files.inputs);
  for (const [chart, values] of files.charts) {
    const [{ chartInputs }, { reportSchemas }] = [await import('../helm/inputs.ts'), await import('../helm/schema.ts')];
    inputs.include(chartInputs(chart, values).inputs);
    if (context.access) reportSchemas(chart, context.access);
  }
  const { plain, secrets, outsideSecrets } = await decryptAll(files, context, inputs);
  const scrub = scrubberForValues(secrets);
  const needsCopy = plain.size > 0 || (files.pullsChart && context.kustomize?.helmCharts);
  const text = await rewording(
    context,
    (problem) => withOption(scrubbedProblem(problem, scrub), problem.message),
    (hiding) => (needsCopy ? buildCopy(folder, files, plain, hiding) : build(folder, folder, hiding)),
  );
  return { text, secrets, outsideSecrets };
}

/** What Kustomize prints if nothing is decrypted for it. */
export function buildUndecrypted(folder: string, context: KustomizeContext): Promise<string> {
  if (context.access) kustomizationFiles(folder, context.access);
  return build(folder, folder, context);
}

async function decryptAll(
  { encrypted }: KustomizationFiles,
  context: SourceContext,
  inputs: Inputs,
): Promise<DecryptedValues & { plain: Map<string, Buffer> }> {
  const [plain, checked] = [new Map<string, Buffer>(), new Inputs()];
  const values: DecryptedValues = { secrets: [], outsideSecrets: [] };
  for (const { file, role, text, generates } of encrypted) {
    const bytes = plain.get(file) ?? (await decryptedBytes(text, file, context));
    const secrets = secretsIn(text, bytes);
    plain.set(file, bytes);
    checked.add(file, role, bytes);
    values.secrets.push(secrets);
    if (generates !== 'Secret')
      values.outsideSecrets.push(...(generates ? secrets : secretsOutsideSecrets(text, bytes.toString())));
  }
  inputs.include(checked);
  return { plain, ...values };
}

async function buildCopy(
  folder: string,
  { paths, charts, remoteCharts }: KustomizationFiles,
  plain: ReadonlyMap<string, Buffer>,
  context: SourceContext,
): Promise<string> {
  const [{ PartialCopy }, { withPipedFiles }] = [await import('./copy.ts'), await import('../pipes.ts')];
  const downloads = context.kustomize?.helmCharts ? remoteCharts : [];
  const fetched =
    downloads.length > 0 ? await (await import('./remote-charts.ts')).fetchCharts(downloads, context) : [];
  return withPrivateFolder((temporary) => {
    const root = realpathSync.native(temporary);
    const copy = new PartialCopy(root);
    for (const path of paths) copy.add(path);
    for (const chart of charts.keys()) copy.addWhole(chart);
    for (const [path, bytes] of fetched) copy.addNew(path, bytes);
    const piped = new Map([...plain].map(([file, bytes]) => [copy.add(file), bytes]));
    return rewording(
      context,
      (problem) => ({ ...problem, message: problem.message.replaceAll(root, '') }),
      (renaming) => withPipedFiles(piped, renaming, (serving) => build(copy.add(folder), folder, serving)),
    );
  });
}

function build(path: string, folder: string, context: KustomizeContext): Promise<string> {
  const program = programFor('kustomize', context);
  const has = (name: string): boolean => findIn(pathFolders(context.env), name) !== undefined;
  const command =
    program === 'kustomize' && !has(program) && has('kubectl') ? ['kubectl', 'kustomize'] : [program, 'build'];
  if (context.kustomize?.helmCharts) command.push('--enable-helm', `--helm-command=${programFor('helm', context)}`);
  if (context.kustomize?.filesAbove) command.push('--load-restrictor=LoadRestrictionsNone');
  // Kustomize cannot mistake an absolute path for a flag or a URL.
  return runTool('kustomize', [...command, resolve(path)], folder, context);
}

function withOption(problem: Problem, said: string): Problem {
  const [option] = REFUSALS.find(([, refusal]) => said.includes(refusal)) ?? [];
  return option ? { ...problem, hint: `set \`kustomize.${option}\` on the component` } : problem;
}
