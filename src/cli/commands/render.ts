import { render } from '../../engine/render.ts';
import { toYaml } from '../../objects/yaml/write.ts';
import { load } from '../../sources/load.ts';
import type { ClusterFlags, SourceFlags } from '../flags.ts';
import type { Session } from '../session.ts';

export async function renderCommand(session: Session, flags: SourceFlags & ClusterFlags): Promise<0> {
  const objects = render(
    await load(flags.filename, { signal: session.signal, onWarning: (warning) => session.warn(warning) }),
    flags.namespace,
  );
  if (flags.output === 'json') session.out.json({ apiVersion: 'v1', kind: 'List', items: objects });
  else session.out.raw(objects.map(toYaml).join('---\n'));
  return 0;
}
