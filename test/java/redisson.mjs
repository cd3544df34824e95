import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { ROOT, run } from '../../scripts/run.mjs';

export const VERSIONS = (process.env.REDISSON_VERSIONS ?? '4.8.0,3.52.0,3.12.0').split(',');

const folderOf = (version) => join(ROOT, '.tools', `redisson-${version}`);

export const classPathOf = (version) =>
  [join(folderOf(version), '*'), join(folderOf(version), 'classes')].join(delimiter);

/** Fetches one Redisson from Maven Central, once, and compiles `source` against it. */
export function compileAgainst(version, source) {
  const folder = folderOf(version);
  if (!existsSync(join(folder, `redisson-${version}.jar`))) {
    const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies';
    run('mvn', [
      '-q',
      '-B',
      '-f',
      'test/java/pom.xml',
      `-Dredisson.version=${version}`,
      `-DoutputDirectory=${folder}`,
      goal,
    ]);
  }
  run('javac', ['-nowarn', '-proc:none', '-cp', classPathOf(version), '-d', join(folder, 'classes'), source]);
}
