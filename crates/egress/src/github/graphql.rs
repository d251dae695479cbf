//! GraphQL requests. Every operation in a document is checked, whichever one is asked for.

use super::project::{GitHubRefusal, Project, Repository};
use apollo_parser::Parser;
use apollo_parser::cst::{self, CstNode, Definition, Selection};
use serde_json::{Map, Value};
use std::cell::Cell;

const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 50_000;
const MAX_CLAIMS: usize = 16;
/// Each use of a variable copies its value, and a document may make many.
const MAX_COPIED: usize = 4 << 20;

const MUTATIONS: [&str; 35] = [
    "addAssigneesToAssignable",
    "addComment",
    "addLabelsToLabelable",
    "addPullRequestReview",
    "addPullRequestReviewComment",
    "addPullRequestReviewThread",
    "addPullRequestReviewThreadReply",
    "addReaction",
    "closeIssue",
    "closePullRequest",
    "convertPullRequestToDraft",
    "createIssue",
    "createPullRequest",
    "deleteIssueComment",
    "disablePullRequestAutoMerge",
    "enablePullRequestAutoMerge",
    "lockLockable",
    "markPullRequestReadyForReview",
    "mergePullRequest",
    "removeAssigneesFromAssignable",
    "removeLabelsFromLabelable",
    "removeReaction",
    "reopenIssue",
    "reopenPullRequest",
    "replaceActorsForAssignable",
    "requestReviews",
    "requestReviewsByLogin",
    "resolveReviewThread",
    "submitPullRequestReview",
    "unlockLockable",
    "unresolveReviewThread",
    "updateIssue",
    "updateIssueComment",
    "updatePullRequest",
    "updatePullRequestBranch",
];
/// Inputs that name something which the mutation refers to and doesn't change.
const REFERENCES: [&str; 9] = [
    "actorIds",
    "assigneeIds",
    "botIds",
    "clientMutationId",
    "issueTypeId",
    "labelIds",
    "milestoneId",
    "teamIds",
    "userIds",
];
/// Fields that lead from a person or an organisation to what else they own.
const ELSEWHERE: [&str; 16] = [
    "auditLog",
    "commitComments",
    "contributionsCollection",
    "gist",
    "gistComments",
    "gists",
    "issueComments",
    "itemShowcase",
    "pinnableItems",
    "pinnedItems",
    "repositories",
    "repositoriesContributedTo",
    "repositoryDiscussions",
    "starredRepositories",
    "topRepositories",
    "watching",
];
/// Those of them that change a branch.
const MOVING_BRANCHES: [&str; 3] =
    ["enablePullRequestAutoMerge", "mergePullRequest", "updatePullRequestBranch"];

/// Fields that lead from a repository to its own files.
const FILES_OF_A_REPOSITORY: [&str; 7] =
    ["defaultBranchRef", "entries", "file", "object", "ref", "target", "tree"];

/// What only GitHub can confirm.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    /// This id is the project's repository.
    IsProject(String),
    /// This id is the project's repository, or an issue, pull request, review or comment in it.
    InProject(String),
    Public(Repository),
}

/// The claims on which the request may pass.
pub fn judge(project: &Project, body: &Value) -> Result<Vec<Claim>, GitHubRefusal> {
    let known = |key: &String| matches!(key.as_str(), "query" | "variables" | "operationName");
    let plain = body.as_object().is_some_and(|body| body.keys().all(known))
        && matches!(body["variables"], Value::Null | Value::Object(_));
    let query = body["query"].as_str().filter(|_| plain).ok_or(GitHubRefusal::NotOneRequest)?;
    // Parsers disagree on where these end a comment or a block string.
    let unclear =
        query.replace("\r\n", "\n").contains(|c: char| c.is_control() && !"\n\t".contains(c))
            || query.contains("\\\"\"\"")
            || query.contains("\"\"\"\"");
    let tree = Parser::new(query).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
    if unclear || tree.errors().next().is_some() {
        return Err(GitHubRefusal::Uncheckable);
    }
    let document = tree.document();
    let (mut claims, copied) = (Vec::new(), Cell::new(0));
    for definition in document.definitions() {
        match definition {
            Definition::OperationDefinition(operation) => {
                Operation::new(project, &operation, &body["variables"], &copied)?
                    .judge(&mut claims)?;
            }
            Definition::FragmentDefinition(_) => {}
            _ => return Err(GitHubRefusal::NotOnlyOperations),
        }
    }
    let mut fields = document.syntax().descendants().filter_map(cst::Field::cast);
    if let Some(field) = fields.find(leads_elsewhere) {
        return Err(outside(&text(field.name())));
    }
    if claims.len() > MAX_CLAIMS {
        return Err(GitHubRefusal::TooManyObjects { limit: MAX_CLAIMS });
    }
    Ok(claims)
}

fn outside(field: &str) -> GitHubRefusal {
    GitHubRefusal::FieldLeadsOutside(field.to_owned())
}

fn text(name: Option<cst::Name>) -> String {
    name.map(|name| name.text().to_string()).unwrap_or_default()
}

fn leads_elsewhere(field: &cst::Field) -> bool {
    let ancestors = || field.syntax().ancestors().skip(1);
    let parent = ancestors().find_map(cst::Field::cast).map(|parent| text(parent.name()));
    let fragment = ancestors().find_map(cst::FragmentDefinition::cast);
    match text(field.name()).as_str() {
        "repository" => field.arguments().is_some() && (parent.is_some() || fragment.is_some()),
        // An issue can lead to another repository, whose files these would then read.
        "object" | "tree" | "file" | "blame" | "submodules" => {
            let path: Vec<String> =
                ancestors().filter_map(cst::Field::cast).map(|node| text(node.name())).collect();
            let within = |name: &String| FILES_OF_A_REPOSITORY.contains(&name.as_str());
            fragment.is_some()
                || !path
                    .split_last()
                    .is_some_and(|(top, rest)| top == "repository" && rest.iter().all(within))
        }
        // A person has these too, from every repository.
        "issues" | "pullRequests" => match parent {
            Some(parent) => !matches!(parent.as_str(), "repository" | "milestone" | "label"),
            None => fragment
                .and_then(|node| node.type_condition()?.named_type())
                .is_none_or(|named| text(named.name()) != "Repository"),
        },
        name => ELSEWHERE.contains(&name),
    }
}

struct Operation<'a> {
    project: &'a Project,
    definition: &'a cst::OperationDefinition,
    variables: Map<String, Value>,
    copied: &'a Cell<usize>,
}

impl<'a> Operation<'a> {
    fn new(
        project: &'a Project,
        definition: &'a cst::OperationDefinition,
        given: &Value,
        copied: &'a Cell<usize>,
    ) -> Result<Self, GitHubRefusal> {
        let mut operation = Operation { project, definition, variables: Map::new(), copied };
        let declared = definition.variable_definitions().into_iter();
        for variable in declared.flat_map(|list| list.variable_definitions()) {
            let name = text(variable.variable().and_then(|variable| variable.name()));
            let value = match given.get(&name) {
                Some(value) => operation.copy(value)?,
                None => {
                    operation.value(variable.default_value().and_then(|default| default.value()))?
                }
            };
            insert_once(&mut operation.variables, name, value)?;
        }
        Ok(operation)
    }

    fn copy(&self, value: &Value) -> Result<Value, GitHubRefusal> {
        self.copied.set(self.copied.get() + value.to_string().len());
        if self.copied.get() > MAX_COPIED {
            Err(GitHubRefusal::Uncheckable)
        } else {
            Ok(value.clone())
        }
    }

    fn judge(&self, claims: &mut Vec<Claim>) -> Result<(), GitHubRefusal> {
        let kind = self.definition.operation_type();
        if kind.as_ref().is_some_and(|kind| kind.subscription_token().is_some()) {
            return Err(GitHubRefusal::Subscription);
        }
        let mutates = kind.is_some_and(|kind| kind.mutation_token().is_some());
        for selection in self.definition.selection_set().iter().flat_map(|set| set.selections()) {
            let Selection::Field(field) = selection else {
                return Err(GitHubRefusal::TopLevelFragment);
            };
            let name = text(field.name());
            let arguments = field.arguments().into_iter().flat_map(|list| list.arguments());
            let arguments =
                self.object(arguments.map(|argument| (argument.name(), argument.value())))?;
            match name.as_str() {
                "__typename" => {}
                _ if mutates => claims.extend(self.mutation(&name, &arguments)?),
                _ => claims.extend(self.query(&name, &arguments)?),
            }
        }
        Ok(())
    }

    fn mutation(&self, name: &str, arguments: &Value) -> Result<Vec<Claim>, GitHubRefusal> {
        let refuse = || self.project.refuse(&format!("the mutation `{name}`"));
        let mut claims = Vec::new();
        let allowed = self.project.may_push
            && MUTATIONS.contains(&name)
            && (self.project.may_merge || !MOVING_BRANCHES.contains(&name));
        if !allowed || collect_ids(&arguments["input"], &mut claims).is_none() || claims.is_empty()
        {
            return Err(refuse());
        }
        Ok(claims)
    }

    fn query(&self, name: &str, arguments: &Value) -> Result<Option<Claim>, GitHubRefusal> {
        let argument = |key: &str| arguments[key].as_str().ok_or_else(|| outside(name));
        match name {
            "__schema" | "__type" | "rateLimit" | "meta" | "viewer" | "user" | "organization"
            | "repositoryOwner" | "license" | "licenses" => Ok(None),
            "repository" if self.project.is(argument("owner")?, argument("name")?) => Ok(None),
            "repository" => Repository::new(argument("owner")?, argument("name")?)
                .map(|other| Some(Claim::Public(other)))
                .ok_or_else(|| outside(name)),
            "node" => Ok(Some(Claim::InProject(argument("id")?.to_owned()))),
            "search" => match searched_repository(argument("query")?) {
                Some(only) if self.project.is(&only.owner, &only.name) => Ok(None),
                Some(other) => Ok(Some(Claim::Public(other))),
                None => Err(outside(name)),
            },
            _ => Err(outside(name)),
        }
    }

    fn object(
        &self,
        entries: impl Iterator<Item = (Option<cst::Name>, Option<cst::Value>)>,
    ) -> Result<Value, GitHubRefusal> {
        let mut object = Map::new();
        for (name, value) in entries {
            insert_once(&mut object, text(name), self.value(value)?)?;
        }
        Ok(object.into())
    }

    /// Only plain strings matter to a decision. Any other scalar becomes `true`, which names nothing.
    fn value(&self, value: Option<cst::Value>) -> Result<Value, GitHubRefusal> {
        Ok(match value {
            None | Some(cst::Value::NullValue(_)) => Value::Null,
            Some(cst::Value::Variable(variable)) => {
                let value = self.variables.get(&text(variable.name()));
                self.copy(value.ok_or(GitHubRefusal::UndeclaredVariable)?)?
            }
            Some(cst::Value::ListValue(list)) => {
                list.values().map(|value| self.value(Some(value))).collect::<Result<_, _>>()?
            }
            Some(cst::Value::ObjectValue(object)) => {
                self.object(object.object_fields().map(|field| (field.name(), field.value())))?
            }
            Some(cst::Value::StringValue(string)) => {
                let source = string.syntax().first_token().map(|token| token.text().to_owned());
                let plain = source.and_then(|source| serde_json::from_str::<String>(&source).ok());
                plain.map_or(Value::Bool(true), Value::String)
            }
            Some(_) => Value::Bool(true),
        })
    }
}

fn insert_once(
    map: &mut Map<String, Value>,
    name: String,
    value: Value,
) -> Result<(), GitHubRefusal> {
    match map.insert(name, value) {
        None => Ok(()),
        Some(_) => Err(GitHubRefusal::RepeatedName),
    }
}

/// Turns each id in a mutation's input into a claim. `None` if one isn't a string.
fn collect_ids(input: &Value, claims: &mut Vec<Claim>) -> Option<()> {
    for (key, value) in input.as_object().into_iter().flatten() {
        let is_id =
            matches!(&**key, "id" | "inReplyTo") || key.ends_with("Id") || key.ends_with("Ids");
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for item in items.iter().filter(|item| !item.is_null()) {
            match key.as_str() {
                key if REFERENCES.contains(&key) => {}
                "repositoryId" => claims.push(Claim::IsProject(item.as_str()?.to_owned())),
                _ if is_id => claims.push(Claim::InProject(item.as_str()?.to_owned())),
                _ => collect_ids(item, claims)?,
            }
        }
    }
    Some(())
}

/// The one repository to which a search is confined.
pub fn searched_repository(search: &str) -> Option<Repository> {
    let lower = search.to_ascii_lowercase();
    let scopes: usize =
        ["repo:", "org:", "user:", "owner:"].iter().map(|scope| lower.matches(scope).count()).sum();
    let widened = search.split([' ', '(', ')']).any(|word| matches!(word, "OR" | "NOT"));
    let (before, after) = lower.split_once("repo:").filter(|_| scopes == 1 && !widened)?;
    let stands_alone = (before.is_empty() || before.ends_with(' '))
        && before.matches('"').count() % 2 == 0
        && !before.contains('\\');
    let (owner, name) = after.split(' ').next()?.split_once('/')?;
    Repository::new(owner, name).filter(|_| stands_alone)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn claims(query: &str, variables: Value) -> Result<Vec<Claim>, GitHubRefusal> {
        judge(&Project::for_tests(true), &json!({ "query": query, "variables": variables }))
    }

    #[test]
    fn finds_the_target_however_it_is_spelled() {
        let target = Ok(vec![Claim::IsProject("R".into())]);
        for (query, variables) in [
            (
                "mutation($i: I!) { createIssue(input: $i) { x } }",
                json!({"i": {"repositoryId": "R"}}),
            ),
            (
                r#"mutation { a: createIssue(input: {repositoryId: "\u0052" , n: 1}) { x } }"#,
                json!({}),
            ),
            (
                r#"mutation($r: ID = "R") { createIssue(input: {repositoryId: $r}) { x } }"#,
                json!({}),
            ),
            (
                r#"query A { viewer { login } }
                   mutation B($r: ID = "own") { createIssue(input: {repositoryId: $r}) { x } }"#,
                json!({"r": "R"}),
            ),
        ] {
            assert_eq!(claims(query, variables), target, "{query}");
        }
    }

    #[test]
    fn refuses_what_it_cannot_tie() {
        for (query, reason) in [
            (r#"mutation { createRepository(input: {ownerId: "U"}) { x } }"#, "createRepository"),
            (
                r#"mutation { addComment: updateRepository(input: {repositoryId: "R"}) { x } }"#,
                "update",
            ),
            (r#"mutation { addComment(input: {body: "x"}) { x } }"#, "addComment"),
            (r#"mutation { addComment(input: {subjectId: 7}) { x } }"#, "addComment"),
            (r#"mutation { addComment(input: {subjectId: """I"""}) { x } }"#, "addComment"),
            (r#"mutation { addComment(input: {subjectId: "A", subjectId: "B"}) { x } }"#, "twice"),
            ("mutation { ...F } fragment F on Mutation { createRepository { x } }", "fragment"),
            ("{ viewer { login } } #\rmutation { createRepository { x } }", "malformed"),
            ("subscription { x }", "subscription"),
            ("{ viewer { repositories { nodes { name } } } }", "`repositories`"),
            ("{ viewer { pullRequests { nodes { body } } } }", "`pullRequests`"),
            (
                r#"{ viewer { ...F } } fragment F on User { repository(name: "x") { id } }"#,
                "`repository`",
            ),
            (r#"{ search(query: "repo:me/app org:corp") { issueCount } }"#, "`search`"),
            (r#"{ resource(url: "x") { url } }"#, "`resource`"),
            (
                r#"{ repository(owner: "me", name: "app") { parent { object(expression: "HEAD:a") { id } } } }"#,
                "`object`",
            ),
            (&format!("{}{}", "{a".repeat(5000), "}".repeat(5000)), "too large"),
            (&format!("{{a(b:{}{})}}", "[".repeat(9000), "]".repeat(9000)), "too large"),
        ] {
            let error = claims(query, Value::Null).unwrap_err().to_string();
            assert!(error.contains(reason), "{query}: {error}");
        }
        let repeated = format!("query($v: X) {{ viewer(a: [{}]) {{ id }} }}", "$v ".repeat(9000));
        assert_eq!(
            claims(&repeated, json!({"v": "x".repeat(900_000)})),
            Err(GitHubRefusal::Uncheckable)
        );
        let batch = json!([{ "query": "{ viewer { login } }" }]);
        assert!(
            judge(&Project::for_tests(true), &batch)
                .unwrap_err()
                .to_string()
                .contains("one GraphQL")
        );
    }

    #[test]
    fn reading_another_repository_needs_it_to_be_public() {
        let query = r#"{ a: repository(owner: "Me", name: "app") { issues { totalCount } }
                         b: repository(owner: "them", name: "lib") { id }
                         search(query: "is:pr repo:me/app") { issueCount } }"#;
        let other = Repository::new("them", "lib").unwrap();
        assert_eq!(claims(query, Value::Null), Ok(vec![Claim::Public(other)]));
    }
}
