import { hash } from 'node:crypto';

const ADDRESS = /^(?:[a-z+]+:\/\/(?:[^/]*@)?([^/]*?)(?::\d*)?\/|(?:[^/:]*@)?([^/:]+):)(.*)$/is;

/** The same for a repository's https and ssh URLs, so that a push is matched whichever an App uses. It grants nothing. */
export function repositoryIdOf(url: string): string {
  const [, inUrl, inScpForm, path = url] = ADDRESS.exec(url) ?? [];
  const name = path
    .split('/')
    .filter(Boolean)
    .join('/')
    .replace(/\/?\.git$/i, '');
  return hash('sha256', `${inUrl ?? inScpForm}/${name}`.toLowerCase(), 'hex').slice(0, 16);
}
