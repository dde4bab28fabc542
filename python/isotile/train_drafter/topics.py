"""The words and sentence patterns from which the default prompts are made.

In a pattern, `{name}` stands for an entry of `WORDS[name]`, which may be a pattern too. Within a
prompt a name keeps its value, and `{name2}` is a second one.
"""


def _split(text: str) -> list[str]:
    return [" ".join(entry.split()) for entry in text.split("|")]


WORDS = {
    "topic": _split(
        """photosynthesis | black holes | the Roman Empire | inflation | vaccines | climate change |
        machine learning | the French Revolution | plate tectonics | democracy | jazz | chess |
        renewable energy | the immune system | quantum computing | supply and demand | evolution |
        the printing press | ancient Egypt | meditation | remote work | social media | sleep |
        electric cars | coral reefs | the stock market | public speaking | nutrition | volcanoes |
        the Cold War | DNA | cryptography | the water cycle | urban planning | Impressionism |
        free will | space travel | online privacy | interest rates | the Renaissance | recycling |
        antibiotics | gravity | electricity | probability | calculus | geometry | statistics |
        cloud computing | databases | computer networks | operating systems | neural networks |
        project management | marketing | small businesses | taxes | international trade | poetry |
        film making | photography | gardening | baking bread | running | football | yoga | music |
        learning a language | mental health | friendship | parenting | education | journalism |
        human rights | criminal law | elections | the Industrial Revolution | Greek mythology |
        Buddhism | ethics | memory | the human brain | chemical reactions | the solar system |
        earthquakes | bridges | architecture | farming | rainforests | bird migration | oceans |
        video games | robotics | batteries | the internet | fashion | tea | world history |
        Shakespeare's plays | modern art | customer service | saving money | leadership |
        time management | nuclear power | genetics | air pollution | public health | tourism"""
    ),
    "place": _split(
        """Japan | Paris | Brazil | Kenya | New York | Iceland | India | Rome | Canada | Mexico |
        Australia | London | China | Peru | a mountain village | a busy harbor | an old library |
        a space station | a desert town | a dark forest | a small island | a city of the future"""
    ),
    "role": _split(
        """teacher | doctor | detective | pirate | chef | scientist | lawyer | farmer | robot |
        software engineer | historian | coach | journalist | travel guide | student | wizard |
        musician | manager | nurse | astronaut | shop owner | philosopher | painter | soldier"""
    ),
    "form": _split(
        """a short story | a poem | an essay | a blog post | a speech | a news article | a letter |
        a dialogue | a product description | a review | an outline | a lesson plan | a summary |
        an advertisement | a paragraph | a report | a song | a quiz | a proposal | a diary entry"""
    ),
    "tone": _split("formal | friendly | funny | persuasive | vivid | simple | concise | dramatic"),
    "goal": _split(
        """prepare for a job interview | learn to code | sleep better | plan a wedding | lose weight
        | start a business | ask for a raise | study for an exam | move to a new city | buy a house
        | cook dinner for six | train a puppy | fix a slow laptop | make new friends | reduce stress
        | write a novel | settle an argument | pay off a loan | organize a meeting | change careers
        | apologize for a delay | request some time off | thank a colleague | cancel an order"""
    ),
    "name": _split(
        """Anna | Ben | Carlos | Dana | Emily | Frank | Grace | Henry | Ivy | Jack | Kim | Liam |
        Maria | Noah | Olivia | Peter | Rosa | Sam | Tom | Uma | Victor | Wendy | John | Mary |
        James | Sarah | Mark | Lisa | David | Amy | Mike | Priya | Omar | Chen | Tina | Bob"""
    ),
    "things": _split(
        """apples | books | pencils | cookies | marbles | tickets | shirts | stamps | oranges |
        toys | cards | bottles | chairs | flowers | cupcakes | coins | balloons | candles | shells |
        notebooks | sandwiches | stickers | plants | pizzas | bricks | photos | towels | cakes"""
    ),
    "holder": _split("box | bag | basket | shelf | crate | pack | tray | row"),
    "period": _split("day | week | month | hour | year"),
    "unit": _split("miles | kilometers | meters | feet"),
    "share": _split("half | a third | a quarter | two thirds | 3/4 | 2/5 | {percent}%"),
    "times": _split("twice | three times | half | 4 times | five times"),
    "percent": _split("5 | 10 | 15 | 20 | 25 | 30 | 40 | 50 | 60 | 75 | 80"),
    "few": [str(n) for n in range(2, 13)],
    "some": [str(n) for n in range(12, 100)],
    "many": [str(n) for n in (*range(100, 1000, 10), *range(1000, 9000, 500))],
    "ask": ["", "", "", "", " Show your work.", " Think step by step.", " Explain your answer."],
    "language": _split("Python | Python | Python | Python | JavaScript | Java | C++ | C | Go"),
    "list": _split("numbers | nums | values | lst | arr | items | data | xs"),
    "text": _split("text | s | string | word | sentence | line"),
    "kind": _split("even | odd | positive | negative | prime | unique | repeated | non-zero"),
    "measure": _split("sum | product | average | maximum | minimum | median | count | range"),
    "letters": _split("vowels | consonants | digits | spaces | uppercase letters | brackets"),
    "verb": _split("get | find | compute | check | make | select | process | solve"),
    "noun": _split("result | total | value | items | match | elements | answer | pairs"),
    "list_job": _split(
        """return the {measure} of the {kind} numbers | return only the {kind} elements |
        sort the {kind} numbers in descending order | remove the duplicates and keep the order |
        return the second largest element | check whether the elements are in increasing order |
        return the index of the first {kind} number | multiply each {kind} element by {few} |
        find two elements that add up to {some} | rotate the elements by {few} positions |
        return True if all elements are {kind}, and False otherwise | return the running {measure} |
        return the most frequent element | return the {few} smallest values as a sorted list |
        return the difference between the {measure} and the {measure2}"""
    ),
    "text_job": _split(
        """count the {letters} | remove all {letters} | reverse the order of the words |
        check whether it reads the same backwards | return the longest word | split it at commas |
        replace the {letters} with underscores | return a dictionary of character counts |
        return True if it contains {letters}, and False otherwise | capitalize each word |
        shift each letter by {few} places | return the first character that does not repeat"""
    ),
    "number_job": _split(
        """return the sum of its digits | check whether it is {kind} | return its factorial |
        return a list of its divisors | convert it to a binary string | check if it is a square |
        return the n-th Fibonacci number | return the {measure} of the {kind} numbers up to n |
        count the integers below n that are divisible by {few} | reverse its digits"""
    ),
    "program": _split(
        """binary search | merge sort | a stack | a queue | a linked list | a binary tree | a cache
        | breadth-first search | matrix multiplication | a bank account class | a calculator |
        a CSV file reader | a simple web server | a to-do list | a password checker | a hash table |
        the greatest common divisor | a temperature converter | a guessing game | a word counter"""
    ),
    "code_ask": [
        "",
        "",
        "Complete this function.\n\n",
        "Implement the following Python function:\n\n",
        "Finish the code below and explain it.\n\n",
    ],
    "imports": ["", "", "from typing import List\n\n\n", "import math\n\n\n"],
}

CHAT = _split(
    """Explain {topic} in simple terms. | What should a {role} know about {topic}? |
    What are the advantages and disadvantages of {topic}? | Give me {few} facts about {topic}. |
    Compare {topic} and {topic2}. How are they related? | Why is it important to study {topic}? |
    How has our understanding of {topic} changed over time? | How do I {goal}? |
    I am a {role} and I want to {goal}. What do you suggest? | Plan a {few}-day visit to {place}. |
    Describe the key principles of {topic}, with an example of each. |
    What are some common mistakes when people try to {goal}? | Tell me about life in {place}. |
    Act as a {role}. {name} asks for your opinion on {topic}. What do you say? |
    Discuss the impact of {topic} on society and the economy. |
    {name} is older than {name2}, and {name3} is younger than {name2}. Who is the oldest, and why? |
    List the people, places and numbers in this text as JSON: {name}, a {role} from {place}, sold
    {some} {things} to {name2} for ${many}."""
)

WRITING = _split(
    """Write {form} about {topic}. | Write {form} about a {role} in {place}. Make it {tone}. |
    Write a {tone} email to {name}, a {role}, in order to {goal}. |
    Write a story in which {name}, a {role}, meets a {role2} in {place}. |
    Imagine that you are a {role} in {place}. Describe your day in a {tone} style. |
    Please draft {form} on {topic} for a {role}. Keep the tone {tone}. |
    Rewrite this to be more {tone}: "{name} is a {role} who wants to {goal}, but spends every
    {period} reading about {topic} instead." | Suggest {few} titles for {form} about {topic}."""
)

MATHS = [
    pattern + "{ask}"
    for pattern in _split(
        """{name} has {some} {things}, gives {few} to {name2} and buys {few2} more. How many
        {things} does {name} have now? | A shop sells {things} for ${few} each and {things2} for
        ${few2} each. {name} buys {few3} {things} and {some} {things2}. What is the total cost? |
        {name} has {times} as many {things} as {name2}, who has {few} more than {name3}. If {name3}
        has {some}, how many do they have altogether? | A {role} earns ${many} per {period} and
        spends {share} of it on rent. How much money is left after {few} {period}s? |
        Each {holder} holds {few} {things}. {name} needs {many} {things} and already has {some}.
        How many more are needed, and how many will fill a {holder2} of {few2}? |
        {name} travels {some} {unit} in {few} hours, then {some2} {unit} in {few2} hours. What is
        the average speed? | The price of {few} {things} is ${many}. With a discount of {percent}%,
        how much does {name} pay for each? | A school has {many} students. Of these, {share} play a
        sport, and {percent2}% of the rest sing. How many students do neither? |
        {name} is {few} years older than {name2}. In {few2} years, {name2} will be {some}. How old
        is {name} now? | It takes {name} {some} minutes to make {few} {things}. How long will it
        take to make {some2}? | {name} buys {some} {things} for ${many} and sells them for ${some2}
        each. How much profit does {name} make? | On Monday {name} collected {some} {things}, on
        Tuesday {times} as many, and on Wednesday {few} fewer than on Tuesday. How many {things} is
        that in total? | {name} works {few} hours a day, {few2} days a month, at ${some} an hour.
        How much does {name} earn in a year? | {name} and {few} friends share {many} {things}
        equally. Then {name} loses {share}. How many are left? | A garden is {some} {unit} long and
        {few} {unit} wide. Find its area and its perimeter. | Solve for x: {few}x + {some} = {many}.
        | A {holder} has {few} red and {some} blue {things}. What is the probability of picking a
        red one? | A family uses {few} {things} every {period}. They cost ${few2} per {holder} of
        {some}. How much will the family spend in {some2} {period}s?"""
    )
]

CODE = [
    *_split(
        """Write a {language} function that takes a list of integers. It should {list_job}. |
        Write a {language} function that takes a string. It should {text_job}. |
        In {language}, given an integer n, {number_job}. Add tests. |
        Implement {program} in {language}. | Show me {language} code for {program}, and explain its
        time complexity."""
    ),
    '{code_ask}{imports}def {verb}_{noun}({list}: List[int]) -> int:\n    """Given a list of '
    'integers, {list_job}.\n    >>> {verb}_{noun}([{few}, {some}, {few2}])\n    """\n',
    '{code_ask}def {measure}_{noun}({list}):\n    """\n    You are given a list {list}. You have '
    'to {list_job}.\n    If the list is empty, return None.\n    """\n',
    '{code_ask}{imports}def {verb}_{text}({text}: str):\n    """Given a string, {text_job}.\n\n'
    '    Example:\n    {verb}_{text}("{name} likes {things}")\n    """\n',
    '{code_ask}{imports}def {verb}_{noun}(n: int):\n    """For a positive integer n, {number_job}.'
    '\n    >>> {verb}_{noun}({few})\n    >>> {verb}_{noun}({some})\n    """\n',
]

# How a user's turn begins when the target writes the rest. Most are left wholly to it.
OPENINGS = [
    *[""] * 6,
    *_split(
        """What | How | Why | Can you | Write a | Describe | Explain | I | Given | Create a |
        Write a Python function | A {role} | {name} has | {name} buys {few} | There are {some} |
        If a | Suppose"""
    ),
]
