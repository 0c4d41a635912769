import type { SessionDocument } from '../api/types.ts';
import { appPath } from '../domain/paths.ts';
import { useTitle } from '../lib/title.ts';
import { Icon } from '../ui/icon.tsx';

export function ProjectScreen({ project }: { project: NonNullable<SessionDocument['project']> }) {
  useTitle(project.name);
  return (
    <>
      <div class="page-head">
        <h1>{project.name}</h1>
        <p class="muted">The project in this folder. A plan compares its files, as they are now, with the clusters.</p>
      </div>
      <ul class="card environments" aria-label="Environments">
        {project.environments.map(({ id, name, isFleet }) => (
          <li key={id}>
            <Icon name={isFleet ? 'cluster' : 'box'} />
            <h2>{name}</h2>
            {isFleet && <span class="tag">Fleet</span>}
            <div class="actions">
              <a class="button" href={appPath(id)} aria-label={`Status of ${name}`}>
                Status
              </a>
              <a class="button" href={appPath(id, 'plan', { action: 'apply' })} aria-label={`Plan ${name}`}>
                Plan
              </a>
            </div>
          </li>
        ))}
      </ul>
    </>
  );
}
