import { resolve } from 'node:path';
import { findIn, pathFolders } from '../../base/programs.ts';
import type { SourceContext } from '../context.ts';
import { kustomizationInputs } from './kustomize-inputs.ts';
import { objectsIn } from './manifests.ts';
import { programFor, runTool } from './programs.ts';

export async function loadKustomization(folder: string, context: SourceContext): Promise<object[]> {
  const inputs = kustomizationInputs(folder, context.access);
  const program = programFor('kustomize', context);
  const has = (name: string): boolean => findIn(pathFolders(context.env), name) !== undefined;
  const command =
    program === 'kustomize' && !has(program) && has('kubectl') ? ['kubectl', 'kustomize'] : [program, 'build'];
  // Kustomize cannot mistake an absolute path for a flag or a URL.
  return inputs.render(async () => {
    const text = await runTool('kustomize', [...command, resolve(folder)], folder, context);
    return objectsIn(text, folder, context, { originFor: () => ({ file: folder }) });
  });
}
